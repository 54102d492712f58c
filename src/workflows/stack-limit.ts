// The SDK takes a stack trace for every promise that a workflow makes, for its `__stack_trace` query.
// At the default depth that was a third of the workflows' processor time. Two frames still place a bug.
Error.stackTraceLimit = 2;
