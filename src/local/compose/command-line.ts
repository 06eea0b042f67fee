// As much of Compose's command line as decides which project is meant, and what of it will start.

const GLOBAL_WITH_VALUE =
  /^(-[fpHcl]|--(file|project-name|project-directory|workdir|profile|env-file|ansi|progress|parallel|host|context|log-level|tlscacert|tlscert|tlskey|node))$/;
const UP_WITH_VALUE = /^(-t|--(scale|timeout|wait-timeout|pull|exit-code-from|attach|no-attach))$/;
const RUN_WITH_VALUE =
  /^(-[elpuvw]|--(cap-add|cap-drop|entrypoint|env|env-from-file|label|name|publish|pull|user|volume|workdir))$/;

interface Flag {
  name: string;
  value?: string;
}

export class CommandLine {
  readonly command: string | undefined;
  /** What follows the command, as it was given. */
  readonly rest: string[];
  /** The services that the command names. */
  readonly services: string[] = [];
  readonly node: string | undefined;
  readonly remap: boolean;
  private readonly globals: Flag[] = [];
  private readonly own: Flag[] = [];

  constructor(args: readonly string[]) {
    const words = [...args];
    while (words[0]?.startsWith("-")) this.globals.push(...takeFlags(words, GLOBAL_WITH_VALUE));
    this.command = words.shift();
    const isRun = this.command === "run";
    this.rest = this.command === "up" ? words.filter((word) => word !== "--remap") : [...words];
    // All after the service of `run` is its command.
    while (words.length > 0 && !(isRun && this.services.length > 0)) {
      if (words[0]?.startsWith("-"))
        this.own.push(...takeFlags(words, isRun ? RUN_WITH_VALUE : UP_WITH_VALUE));
      else this.services.push(words.shift() ?? "");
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
