// systemd's unit files, as Podman's generator reads them.

import { Location } from "../../core/location";
import { unreadable } from "../parse/text";

export interface Setting {
  section: string;
  key: string;
  value: string;
  where: Location;
}

export function parseUnitFile(text: string, file: string): Setting[] {
  const settings: Setting[] = [];
  let section: string | undefined;
  let begun: { text: string; line: number } | undefined;
  // The last line ends a continuation that nothing follows.
  for (const [index, raw] of [...text.split("\n"), "\0"].entries()) {
    const part = raw.trim();
    if (/^([#;]|$)/.test(part) || (part === "\0" && !begun)) continue;
    const line = begun?.line ?? index + 1;
    const whole = (begun?.text ?? "") + part.replace("\0", "");
    begun = part.endsWith("\\") ? { text: whole.slice(0, -1), line } : undefined;
    if (begun) continue;
    const heading = /^\[([^\]]+)\]$/.exec(whole)?.[1];
    const equals = whole.indexOf("=");
    if (heading) section = heading;
    else if (equals < 1) throw unreadable({ file, line }, "must be [Section] or Key=value");
    else if (!section) throw unreadable({ file, line }, "must follow a [Section]");
    else {
      const [key, value] = [whole.slice(0, equals).trim(), whole.slice(equals + 1).trim()];
      const where = new Location({ value, file, number: 1, lineOf: () => line }, [key]);
      settings.push({ section, key, value, where });
    }
  }
  return settings;
}

/** A key may be repeated, and an empty value drops those before it. */
export function settingsOf(all: readonly Setting[], section: string, key: string): Setting[] {
  const own = all.filter((each) => each.section === section && each.key === key);
  return own.slice(own.findLastIndex(({ value }) => value === "") + 1);
}

/** Split at spaces outside quotes. */
export function wordsOf(value: string): string[] {
  return Array.from(value.matchAll(/(?:"[^"]*"|'[^']*'|\S)+/g), ([word]) =>
    word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"),
  );
}
