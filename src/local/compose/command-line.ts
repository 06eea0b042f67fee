// As much of Compose's command line as decides which project is meant, and what of it will start.

const GLOBAL_WITH_VALUE =
  /^(-[fpHcl]|--(file|project-name|project-directory|workdir|profile|env-file|ansi|progress|parallel|host|context|log-level|tlscacert|tlscert|tlskey|node))$/;
const UP_WITH_VALUE = /^(-t|--(scale|timeout|wait-timeout|pull|exit-code-from|attach|no-attach))$/;
const RUN_WITH_VALUE =
  /^(-[elpuvw]|--(cap-add|cap-drop|entrypoint|env|env-from-file|index|label|name|publish|pull|user|volume|workdir))$/;

interface Flag {
  name: string;
  value?: string;
}

export class CommandLine {
  readonly command: string | undefined;
  /** What follows the command, for Compose. */
  readonly rest: string[] = [];
  /** The services that the command names. */
  readonly services: string[] = [];
  readonly node: string | undefined;
  readonly remap: boolean;
  /** The values of `--publish`, for `run`. They are left out of `rest`. */
  readonly publishes: string[] = [];
  private readonly globals: Flag[] = [];
  private readonly own: Flag[] = [];

  constructor(args: readonly string[]) {
    const words = [...args];
    while (words[0]?.startsWith("-")) this.globals.push(...takeFlags(words, GLOBAL_WITH_VALUE));
    this.command = words.shift();
    const isRun = this.command === "run" || this.command === "exec";
    // All after the service of `run` is its command.
    while (words.length > 0 && !(isRun && this.services.length > 0)) {
      const before = [...words];
      const flags = words[0]?.startsWith("-")
        ? takeFlags(words, isRun ? RUN_WITH_VALUE : UP_WITH_VALUE)
        : undefined;
      if (!flags) this.services.push(words.shift() ?? "");
      this.own.push(...(flags ?? []));
      const last = flags?.at(-1);
      if (this.command === "run" && last?.value && ["-p", "--publish"].includes(last.name)) {
        this.publishes.push(last.value);
        this.rest.push(...(flags ?? []).slice(0, -1).map(({ name }) => name));
      } else if (last?.name !== "--remap")
        this.rest.push(...before.slice(0, before.length - words.length));
    }
    this.rest.push(...words);
    if (this.command === "scale")
      for (const [at, value] of this.services.entries()) {
        this.own.push({ name: "--scale", value });
        this.services[at] = value.replace(/=.*/, "");
      }
    this.node = this.global("--node").at(-1);
    this.remap = this.has("--remap");
  }

  /** Before the command or after it. */
  has(...names: string[]): boolean {
    return [...this.globals, ...this.own].some(
      ({ name, value }) => names.includes(name) && !/^(false|0)$/.test(value ?? ""),
    );
  }

  global(...names: string[]): string[] {
    return this.globals.flatMap(({ name, value }) => (names.includes(name) ? (value ?? []) : []));
  }

  /** The numbers of `--scale`, by service. */
  get scales(): Map<string, number> {
    const pairs = this.own.flatMap(({ name, value = "" }) =>
      name === "--scale" ? [value.split("=")] : [],
    );
    return new Map(pairs.map(([service = "", count]) => [service, Number(count)]));
  }

  /** What stands before the command, for Compose. */
  globalsWithout(...names: string[]): string[] {
    return this.globals
      .filter(({ name }) => !["--node", "--remap", ...names].includes(name))
      .flatMap(({ name, value }) => {
        if (value === undefined) return name;
        return GLOBAL_WITH_VALUE.test(name) ? [name, value] : `${name}=${value}`;
      });
  }
}

/** Those of the first word: `--file=x`, `--file x`, `-fx` or `-dt 5`. */
function takeFlags(words: string[], withValue: RegExp): Flag[] {
  const word = words.shift() ?? "";
  if (word.startsWith("--")) {
    const [name = "", value] = word.split(/=(.*)/s);
    return [{ name, value: value ?? (withValue.test(name) ? words.shift() : undefined) }];
  }
  const flags: Flag[] = [];
  for (let at = 1; at < word.length; at++) {
    const name = `-${word[at]}`;
    if (withValue.test(name))
      return [...flags, { name, value: word.slice(at + 1).replace(/^=/, "") || words.shift() }];
    flags.push({ name });
  }
  return flags;
}
