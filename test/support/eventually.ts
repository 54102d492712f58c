import { setTimeout as delay } from 'node:timers/promises';

/** Repeats `check` until it stops throwing, and fails with its last error. */
export async function eventually(check, limitMs = 60_000) {
  const deadline = Date.now() + limitMs;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await delay(100);
    }
  }
}
