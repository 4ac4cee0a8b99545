import { createHash, timingSafeEqual } from 'node:crypto';

export type Language = 'en' | 'tr' | 'he';

/** Who a token speaks for. */
export interface Auth {
  workspaceId: string;
  personId: string;
  connectionId: string;
  scopes: string[];
}

interface Workspace {
  language: Language;
  features: string[];
}

export const workspaces: Record<string, Workspace> = {
  acme: { language: 'en', features: ['analytics'] },
  lale: { language: 'tr', features: [] },
  oren: { language: 'he', features: [] },
};

const digest = (secret: string): Buffer => createHash('sha256').update(secret).digest();

/** A sample key. Its secret is its id followed by `-secret`; only the hash is kept. */
function sampleKey(id: string, workspaceId: string, personId: string, scopes: string[]) {
  const auth: Auth = { workspaceId, personId, connectionId: id, scopes };
  return [id, { auth, secretHash: digest(`${id}-secret`) }] as const;
}

const WRITER = ['pages:read', 'pages:write'];
const keys = new Map([
  sampleKey('acme-sync', 'acme', 'acme-owner', WRITER),
  sampleKey('acme-import', 'acme', 'acme-owner', WRITER),
  sampleKey('acme-reader', 'acme', 'acme-guest', ['pages:read']),
  sampleKey('lale-sync', 'lale', 'lale-owner', WRITER),
  sampleKey('oren-sync', 'oren', 'oren-owner', WRITER),
]);

export function verifyKey(id: string, secret: string): Auth | undefined {
  const key = keys.get(id);
  const matches = timingSafeEqual(digest(secret), key?.secretHash ?? digest(''));
  return matches ? key?.auth : undefined;
}
