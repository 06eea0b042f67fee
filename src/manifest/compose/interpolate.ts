import type { Location } from "../../core/location";

export type Variables = (name: string) => string | undefined;

/** The reason of a fault that setting a variable may mend. */
export const UNSET = "VariableUnset";

const MOST_LEVELS = 20;

/** Compose's `$V`, `${V}`, `${V:-default}`, `${V:?error}`, `${V:+other}` and `$$`, nested too. */
export function interpolate(
  text: string,
  variables: Variables,
  where: Location,
  onUnset: (name: string) => void,
): string {
  const token = /\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(\}|:?[-?+])|\{)|\}/g;
  let at = 0;

  /** Reads on to the end or, below the top, to the closing brace. An unused part has no effect. */
  const expand = (level: number, used: boolean): string => {
    if (level > MOST_LEVELS)
      throw where.invalid(`nests variables deeper than ${MOST_LEVELS} levels`);
    let result = "";
    for (let match = token.exec(text); match; match = token.exec(text)) {
      const [whole, dollar, bare, braced, operator = "}"] = match;
      result += text.slice(at, match.index);
      at = token.lastIndex;
      const name = bare ?? braced;
      if (whole === "}" && level > 0) return result;
      if (whole === "${") throw where.invalid("has a malformed variable");
      result += name === undefined ? (dollar ?? whole) : substitute(name, operator, level, used);
    }
    if (level > 0) throw where.invalid("has a variable without its closing brace");
    return result + text.slice(at);
  };

  const substitute = (name: string, operator: string, level: number, used: boolean): string => {
    const value = used ? variables(name) : "";
    if (operator === "}") {
      if (value === undefined) onUnset(name);
      return value ?? "";
    }
    const isSet = operator.startsWith(":") ? Boolean(value) : value !== undefined;
    const wantsWord = operator.endsWith("+") === isSet;
    const word = expand(level + 1, used && wantsWord);
    if (used && wantsWord && operator.endsWith("?")) {
      throw where.invalid(
        `needs the variable ${name.slice(0, 80)}${word && `: ${JSON.stringify(word.slice(0, 200))}`}`,
        UNSET,
      );
    }
    if (wantsWord) return word;
    return operator.endsWith("+") ? "" : (value ?? "");
  };

  return expand(0, true);
}
