import { InvalidArgumentError, Option } from "commander";

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

const UNIT_SECONDS: Record<string, number> = { "": 1, s: 1, m: 60, h: 3600, d: 86_400 };

export function seconds(text: string): number {
  const [, count, unit = ""] = /^([1-9]\d{0,8})([smhd]?)$/.exec(text) ?? [];
  if (!count) throw new InvalidArgumentError("It must be a time such as 30, 30s, 5m, 2h or 7d.");
  return Number(count) * (UNIT_SECONDS[unit] ?? 1);
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function output(...formats: [string, ...string[]]): Option {
  return new Option("-o, --output <format>", "what to print").choices(formats).default(formats[0]);
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`;
}

type Action<Args extends unknown[]> = (...args: Args) => Promise<number>;

/** A command's code loads only when it runs, so that the CLI starts fast. */
export function lazily<Args extends unknown[]>(
  load: () => Promise<Action<Args>>,
): (...args: Args) => Promise<void> {
  return async (...args) => {
    process.exitCode = await (await load())(...args);
  };
}
