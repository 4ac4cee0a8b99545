let lateTurns = 0;

/**
 * Stands before a backend of `rowStore`, and fails as its `mode` says. Only commits lose their reply,
 * or arrive late: they fail at once, and reach the database just before or after a later commit.
 */
export function unreliableBackend(inner) {
  const parked = [];
  const late = [];
  const link: any = { mode: 'up', lostReplies: 0, lateOutcomes: [] };
  const deliverLate = async () => {
    for (const changes of late.splice(0)) link.lateOutcomes.push(await inner.commit(changes));
  };
  async function commit(changes) {
    const { mode } = link;
    if (mode === 'arrives late') {
      late.push(changes);
      throw new Error(mode);
    }
    if (late.length > 0 && lateTurns++ % 2 === 1) await deliverLate();
    const isCommitted = await inner.commit(changes);
    await deliverLate();
    if (mode === 'sends twice') return inner.commit(changes);
    if (mode !== 'loses replies') return isCommitted;
    link.lostReplies++;
    throw new Error(mode);
  }
  for (const [method, call] of Object.entries<any>({ get: inner.get, scan: inner.scan, commit })) {
    link[method] = async (...args) => {
      if (link.mode === 'unreachable') throw new Error(link.mode);
      if (link.mode === 'silent') await new Promise((resolve) => parked.push(resolve));
      return call(...args);
    };
  }
  link.mend = () => {
    link.mode = 'up';
    for (const resume of parked.splice(0)) resume();
  };
  return link;
}
