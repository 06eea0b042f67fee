import { DEFAULT_SCALAR_STYLE_RULES, dump, SCALAR_STYLE, type ScalarStyleRule } from "js-yaml";
import { printable } from "../terminal";

const escaped = (text: string): string => text.replace(/[^\n]+/g, printable);

/** Only in double quotes can a character be escaped. */
const quoteUnprintable: ScalarStyleRule = (layout) => {
  if (escaped(layout.node.value) !== layout.node.value) layout.style = SCALAR_STYLE.DOUBLE_QUOTED;
};

export function toYaml(value: unknown): string {
  const scalarStyleRules = [...Object.values(DEFAULT_SCALAR_STYLE_RULES), quoteUnprintable];
  return escaped(dump(value, { scalarStyleRules }).trimEnd());
}
