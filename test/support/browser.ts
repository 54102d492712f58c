import { chromium } from 'playwright-core';
import which from 'which';

const executablePath = which.sync('chromium', { nothrow: true });

/** CI installs Chromium, so there its absence is a failure. */
export const describeWithBrowser = executablePath || process.env.CI ? describe : describe.skip;

/** A headless page that can reach `origin` and nothing else. */
export async function openBrowser(origin) {
  if (!executablePath) throw new Error('There is no chromium on PATH.');
  const browser = await chromium.launch({
    executablePath,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-first-run',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      // Requests of the browser's own do not pass through the route below.
      `--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE ${new URL(origin).hostname}`,
    ],
  });
  const context = await browser.newContext({
    baseURL: origin,
    viewport: { width: 1400, height: 780 },
    timezoneId: 'UTC',
    serviceWorkers: 'block',
  });
  await context.route(
    (url) => url.origin !== origin,
    (route) => route.abort(),
  );
  return { page: await context.newPage(), close: () => browser.close() };
}
