import {
  CORE_SCHEMA,
  defineMappingTag,
  defineScalarTag,
  defineSequenceTag,
  intCoreTag,
  mapTag,
  mergeTag,
  NOT_RESOLVED,
  type TagDefinition,
} from "js-yaml";

const INTEGER = /^([-+]?)(0x[\da-fA-F]+|0o?[0-7]+|0b[01]+|\d+)$/;

/** Kubernetes and Compose both read `0644` as octal and `1_000` as a number, but not `22:22`. */
const goInteger = defineScalarTag(intCoreTag.tagName, {
  ...intCoreTag,
  checkPattern: (source) => INTEGER.test(source.replaceAll("_", "")),
  resolve: (source) => {
    const [, sign, digits] = INTEGER.exec(source.replaceAll("_", "")) ?? [];
    if (digits === undefined) return NOT_RESOLVED;
    return Number(digits.replace(/^0([0-7]+)$/, "0o$1")) * (sign === "-" ? -1 : 1);
  },
});

/** A Compose value under `!override` or `!reset`: it replaces, where a plain one would merge. */
export class Override {
  constructor(readonly value: unknown) {}
}

function overrideTags(name: string, keep: boolean): TagDefinition[] {
  const wrap = (value: unknown): Override => new Override(keep ? value : undefined);
  const identify = (): boolean => false;
  return [
    defineScalarTag(name, { identify, resolve: wrap }),
    defineSequenceTag<unknown[], Override>(name, {
      identify,
      create: () => [],
      addItem: (list, item) => void list.push(item),
      finalize: wrap,
    }),
    defineMappingTag<Record<string, unknown>, Override>(name, {
      identify,
      create: () => ({}),
      addPair: mapTag.addPair,
      has: mapTag.has,
      keys: () => [],
      get: () => null,
      finalize: wrap,
    }),
  ];
}

export const YAML_SCHEMA = CORE_SCHEMA.withTags(
  goInteger,
  mergeTag,
  overrideTags("!override", true),
  overrideTags("!reset", false),
);
