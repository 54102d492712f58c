// A user's own workflows, as hooks call them.
import { ApplicationFailure, condition, defineQuery, defineSignal, setHandler } from '@temporalio/workflow';

export async function AwaitWord(input) {
  let word;
  setHandler(defineQuery('input'), () => input);
  setHandler(defineSignal('word'), (given) => void (word = given));
  await condition(() => word !== undefined);
  if (word !== 'yes') throw ApplicationFailure.nonRetryable(`the word was ${word}`);
}
