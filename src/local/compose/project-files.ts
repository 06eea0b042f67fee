// The files that Compose will read, for what its own output does not tell.

import { basename, delimiter, dirname, join, relative, resolve } from "node:path";
import { ifPossible } from "../../host/errors";
import { ComposeFiles, envFilesOf, environment, findFiles, under } from "../../host/files/compose";
import { identityOf, isFile } from "../../host/files/read";
import { interpolate, type Variables } from "../../manifest/compose/interpolate";
import { descend, type Layer } from "../../manifest/compose/layers";
import { asComposeNames } from "../../manifest/compose/names";
import { layersOf, Project } from "../../manifest/compose/project";
import type { CommandLine } from "./command-line";

export class ProjectFiles {
  readonly paths: string[];
  readonly folder: string;
  /** Each over the one before. */
  readonly envFiles: string[];
  private readonly reader = new ComposeFiles();
  private project: Project | undefined;

  constructor(line: CommandLine) {
    const [given, envFile] = [line.global("-f", "--file"), line.global("--env-file")];
    const directory = line.global("--project-directory", "--workdir").at(-1);
    const flags = { envFile: envFile.length > 0 ? envFile : undefined };
    this.paths = given.length > 0 ? given : findFiles(resolve(directory ?? "."), flags);
    this.folder = identityOf(resolve(directory ?? dirname(this.paths[0] ?? "-")));
    // Compose reads the `.env` of where it starts, and then that of where it has found the files.
    const start = given.length > 0 || directory ? this.folder : process.cwd();
    this.envFiles = [
      ...new Set(
        [this.folder, start]
          .flatMap((each) => envFilesOf(each, flags))
          .map((file) => resolve(file)),
      ),
    ];
  }

  get variables(): Variables {
    return ifPossible(() => under(environment, this.envFiles)) ?? environment;
  }

  get separator(): string {
    return this.variables("COMPOSE_PATH_SEPARATOR") || delimiter;
  }

  get hasProfiles(): boolean {
    const services = ifPossible(() => [...this.read().services.values()]);
    return services?.some((layers) => descend(layers, "profiles").length > 0) ?? true;
  }

  layersOf(service: string): Layer[] {
    return this.read().services.get(service) ?? [];
  }

  /** What the project is called in another checkout, where `folder` is this one's counterpart. */
  nameIn(folder: string): string {
    const there = (files: readonly string[]): string[] =>
      files
        .map((file) => join(folder, relative(this.folder, identityOf(resolve(file)))))
        .filter(isFile);
    const named = ifPossible(() => {
      const variables = under(environment, there([join(this.folder, ".env"), ...this.envFiles]));
      const name = descend(this.documentsOf(there(this.paths)), "name").at(-1);
      return (
        variables("COMPOSE_PROJECT_NAME") ||
        (name && interpolate(`${name.value}`, variables, name.where, () => {}))
      );
    });
    return asComposeNames(named || basename(folder));
  }

  private read(): Project {
    const { files } = this.reader.optionsFor(this.folder, { envFile: [] }, environment);
    this.project ??= new Project(
      this.documentsOf(this.paths),
      { files, variables: this.variables },
      () => {},
    );
    return this.project;
  }

  private documentsOf(paths: readonly string[]): Layer[] {
    return paths.flatMap((path) => layersOf(this.reader.documentsOf(path)));
  }
}
