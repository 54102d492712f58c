import { eventually } from './eventually.ts';

const WORKFLOWS = '/namespaces/default/workflows';

/** What an operator does in the Temporal UI. */
export class TemporalUi {
  constructor(page) {
    this.page = page;
    this.details = page.locator('iframe').last().contentFrame().locator('body');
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

  /** Refreshes the current details, as the UI does only when asked, until they match. */
  shows(expected) {
    return eventually(async () => {
      await this.page.keyboard.press('r');
      // Word joiners, which are invisible, keep addresses from becoming links.
      const text = (await this.details.innerText()).replaceAll('\u2060', '');
      expect(text).toMatch(expected);
    }, 30_000);
  }

  /** The cells of the progress table, headings included. */
  rows() {
    return this.details
      .locator('tr')
      .evaluateAll((rows) =>
        rows.map((row) => [...row.cells].map((cell) => cell.innerText.replace(/\s/g, ' ').trim())),
      );
  }

  async signal(name) {
    const { page } = this;
    await page.getByRole('button', { name: 'More Actions' }).click();
    await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
    const dialog = page.locator('dialog[open]');
    await dialog.getByTestId('signal-select-button').click();
    await dialog.getByRole('option', { name: new RegExp(`^${name}\\b`) }).click();
    await dialog.getByRole('button', { name: 'Submit' }).click();
    await dialog.waitFor({ state: 'hidden' });
  }

  /** Opens the list of workflows under a filter. */
  list(query) {
    return this.page.goto(`${WORKFLOWS}?${new URLSearchParams({ query })}`);
  }
}
