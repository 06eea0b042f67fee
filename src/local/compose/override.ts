type Section = "services" | "networks" | "volumes";

/** The file that is laid over the user's own. */
export class Override {
  private readonly sections = new Map<Section, Map<string, string[]>>();

  get isEmpty(): boolean {
    return this.sections.size === 0;
  }

  set(section: Section, key: string, field: string, value: unknown): void {
    const entries = this.sections.get(section) ?? new Map<string, string[]>();
    // Compose would add these ports to those in the file.
    const line = `    ${field}: ${field === "ports" ? "!override " : ""}${JSON.stringify(value)}`;
    this.sections.set(section, entries.set(key, [...(entries.get(key) ?? []), line]));
  }

  toString(): string {
    const lines = [...this.sections].flatMap(([section, entries]) => [
      `${section}:`,
      ...[...entries].flatMap(([key, fields]) => [`  ${JSON.stringify(key)}:`, ...fields]),
    ]);
    return `${lines.join("\n") || "services: {}"}\n`;
  }
}
