import { hostname } from "node:os";
import { Command, InvalidArgumentError, Option } from "commander";
import type { HostPort } from "../host/listen";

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

export function hostPort(text: string): HostPort {
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([^:[\]]*)):(\d{1,5})$/.exec(text) ?? [];
  if (!port || Number(port) > 65_535)
    throw new InvalidArgumentError("It must be HOST:PORT, such as 0.0.0.0:8443 or [::1]:8443.");
  return { host: bracketed || plain || undefined, port: Number(port) };
}

export function repeatable(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export const filename = (): Option =>
  new Option(
    "-f, --filename <path>",
    "a file or folder, or - for standard input; may be repeated",
  ).argParser(repeatable);

export const thisNode = (description: string): Option =>
  new Option("--node <name>", description).default(hostname().toLowerCase(), "this host's name");

export class Subcommand extends Command {
  override createCommand(name?: string): Subcommand {
    return new Subcommand(name);
  }

  prints(...formats: [string, ...string[]]): this {
    const option = new Option("-o, --output <format>", "what to print");
    return this.addOption(option.choices(formats).default(formats[0]));
  }

  readsCompose(): this {
    return this.option(
      "--profile <name>",
      "a Compose profile to turn on; may be repeated",
      repeatable,
    )
      .option(
        "--merge",
        "the named files are the layers of one Compose project, as with Compose's -f",
      )
      .option(
        "--env-file <file>",
        "Compose's variables, in place of .env; may be repeated",
        repeatable,
      )
      .option("-p, --project-name <name>", "the Compose project's name")
      .option(
        "--exclude <glob>",
        "leave matching files and folders out; may be repeated",
        repeatable,
      );
  }

  examples(...lines: string[]): this {
    return this.addHelpText("after", `\nExamples:\n${lines.map((line) => `  ${line}`).join("\n")}`);
  }

  /** A command's code loads only when it runs, so that the CLI starts fast. */
  loads<Args extends unknown[]>(load: () => Promise<(...args: Args) => Promise<number>>): this {
    return this.action(async (...args) => {
      const code = await (await load())(...(args as Args));
      // A command may have gone on past a failure.
      process.exitCode = Math.max(code, Number(process.exitCode ?? 0));
    });
  }
}
