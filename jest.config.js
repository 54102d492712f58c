const shared = {
  testEnvironment: '<rootDir>/test/support/environment.js',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022', parser: { syntax: 'typescript' } } }] },
};

export default {
  // A backstop only: every wait in a test has its own, shorter limit and says what it waited for.
  testTimeout: 600_000,
  verbose: true,
  projects: ['unit', 'replay', 'lab', 'chaos', 'long'].map((name) => ({
    ...shared,
    displayName: name,
    testMatch: [`<rootDir>/test/${name}/**/*.test.ts`],
  })),
};
