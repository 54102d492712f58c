import { eventually } from './eventually.ts';

const WORKFLOWS = '/namespaces/default/workflows';

/** What an operator does in the Temporal UI. */
export class TemporalUi {
  constructor(page) {
    this.page = page;
    this.details = page.locator('iframe').last().contentFrame().locator('body');
    this.pageErrors = [];
    page.on('pageerror', (error) => this.pageErrors.push(error.message));
  }

  async start(workflowId, workflowType, input) {
    const { page } = this;
    await page.goto(`${WORKFLOWS}/start-workflow`);
    await page.getByLabel('Workflow ID').fill(workflowId);
    await page.getByLabel('Task Queue').fill('theseus');
    await page.getByLabel('Workflow Type').fill(workflowType);
    // This notice moves the button, so a click before it would miss.
    await page.getByText('Task Queue is Active').waitFor();
    await page.locator('.cm-content').fill(input);
    await page.locator('.cm-content').blur();
    await Promise.all([
      page.waitForResponse((response) => response.request().method() === 'POST' && response.ok()),
      page.getByRole('button', { name: 'Start Workflow' }).click(),
    ]);
  }

  async open({ workflowId, runId }) {
    await this.page.goto(`${WORKFLOWS}/${encodeURIComponent(workflowId)}/${runId}/timeline`);
    await this.page.getByRole('tab', { name: 'User Metadata' }).click();
    await this.page.waitForURL(/metadata/);
  }

  /**
   * Refreshes the current details, as the UI does only when asked, until they match.
   * Resolves with the cells of their progress table, headings included.
   */
  shows(expected) {
    return eventually(async () => {
      await this.page.keyboard.press('r');
      // One read for both: the answer to that refresh may replace the frame at any moment.
      const { text, rows } = await this.details.evaluate((body) => ({
        text: body.innerText,
        rows: [...body.querySelectorAll('tr')].map((row) =>
          [...row.cells].map((cell) => cell.innerText.replace(/\s/g, ' ').trim()),
        ),
      }));
      // Word joiners, which are invisible, keep addresses from becoming links.
      expect(text.replaceAll('\u2060', '')).toMatch(expected);
      return rows;
    }, 30_000);
  }

  async signal(name) {
    const { page } = this;
    await page.getByRole('button', { name: 'More Actions' }).click();
    await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
    const dialog = page.locator('dialog[open]');
    try {
      await dialog.getByTestId('signal-select-button').click();
      await dialog.getByRole('option', { name: new RegExp(`^${name}\\b`) }).click();
      // UI 2.49.1 gives every signal's toast the same key. A second within the 3 s of the first
      // throws while rendering, and the dialog stays open although the signal was sent.
      await page.locator('#workflow-signal-success-toast').waitFor({ state: 'detached' });
      await dialog.getByRole('button', { name: 'Submit' }).click();
      await dialog.waitFor({ state: 'hidden' });
    } catch (cause) {
      const shown = (await dialog.isVisible()) ? await dialog.ariaSnapshot() : 'nothing: it is closed';
      throw new Error(
        `The dialog for the signal ${name} did not finish. It shows:\n${shown}\n` +
          `Uncaught errors in the page: ${this.pageErrors.join(', ') || 'none'}`,
        { cause },
      );
    }
  }

  /** Opens the list of workflows under a filter. */
  list(query) {
    return this.page.goto(`${WORKFLOWS}?${new URLSearchParams({ query })}`);
  }
}
