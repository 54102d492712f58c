export { planSpread } from './plan.ts';
export { bindTemplates, surveyPolicy } from './policies.ts';
export { announce } from './store.ts';
export { surveyBinding } from './survey.ts';
export { removeWorks, syncWorks } from './syncing.ts';
export { endBinding, patchBinding, stateNeeds } from './writes.ts';
