// `npm run simulate` sets STEPS, and then the seeds are new each time. SEED=N repeats one run.
const { STEPS, SEED } = process.env;

/** Returns the kinds of event that came up, unless it was one repeated run. */
export async function overSeeds(stepsPerRun, simulate) {
  const first = Number(SEED ?? (STEPS ? Math.floor(Math.random() * 2 ** 30) : 1));
  const runs = SEED ? 1 : Math.ceil(Number(STEPS ?? 100_000) / stepsPerRun);
  const seen = new Set();
  for (let seed = first; seed < first + runs; seed++) {
    const counts = await simulate(seed).catch((error) => {
      throw new Error(`repeat with SEED=${seed} npm run simulate: ${error.message}`, {
        cause: error,
      });
    });
    for (const reason of Object.keys(counts)) seen.add(reason);
  }
  return SEED ? undefined : [...seen];
}
