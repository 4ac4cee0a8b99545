import type { Refusal } from 'quotagate';
import type { Language } from './directory';

type Messages = Record<string, ((refusal: Refusal) => string) | undefined>;

const turkish: Messages = {
  rate_limited: (r) => `Çok fazla istek. ${r.retry_after_sec} saniye sonra yeniden deneyin.`,
  request_too_large: (r) => `İstek gövdesi en fazla ${r.details?.max_kb} KB olabilir.`,
  payload_too_large: (r) => `Yüklenen dosya en fazla ${r.details?.max_kb} KB olabilir.`,
  uri_too_long: (r) => `Adres en fazla ${r.details?.max_kb} KB olabilir.`,
  invalid_json: () => 'İstek gövdesi geçerli bir JSON değil.',
  body_not_allowed: () => 'Bu istek gövde kabul etmez.',
  unsupported_media_type: () => 'Gövdeyi application/json olarak gönderin.',
  validation_failed: (r) => `Geçersiz alan: ${r.details?.field || r.details?.in}.`,
  request_timeout: () => 'İstek gövdesi zamanında ulaşmadı.',
  limiter_unavailable: () => 'Kullanım şu anda denetlenemiyor. Birazdan yeniden deneyin.',
};

const hebrew: Messages = {
  rate_limited: (r) => `יותר מדי בקשות. נסו שוב בעוד ${r.retry_after_sec} שניות.`,
  request_too_large: (r) => `גוף הבקשה מוגבל ל־${r.details?.max_kb} KB.`,
  payload_too_large: (r) => `הקובץ מוגבל ל־${r.details?.max_kb} KB.`,
  uri_too_long: (r) => `הכתובת מוגבלת ל־${r.details?.max_kb} KB.`,
  invalid_json: () => 'גוף הבקשה אינו JSON תקין.',
  body_not_allowed: () => 'בקשה זו אינה מקבלת גוף.',
  unsupported_media_type: () => 'יש לשלוח את גוף הבקשה בתור application/json.',
  validation_failed: (r) => `שדה לא תקין: ${r.details?.field || r.details?.in}.`,
  request_timeout: () => 'גוף הבקשה לא הגיע בזמן.',
  limiter_unavailable: () => 'לא ניתן לבדוק את השימוש כרגע. נסו שוב בקרוב.',
};

const languages: Record<Language, Messages> = { en: {}, tr: turkish, he: hebrew };

/** Nothing, for English. */
export function translate(refusal: Refusal, language: Language = 'en'): string | undefined {
  return languages[language][refusal.error]?.(refusal);
}
