import * as fs from "node:fs";
import * as path from "node:path";

export const IS_WINDOWS = process.platform === "win32";

/** A program of a virtual environment. */
export function inEnvironment(folder: string, name: string): string {
  return IS_WINDOWS ? path.join(folder, "Scripts", `${name}.exe`) : path.join(folder, "bin", name);
}

/** The folders of the PATH, apart from those that lie in `distrusted` ones. */
export function searchPath(distrusted: string[]): string[] {
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  return folders.filter((folder) => path.isAbsolute(folder) && !isWithin(folder, distrusted));
}

export function findPrograms(name: string, folders: string[]): string[] {
  const file = IS_WINDOWS && !/\.exe$/i.test(name) ? `${name}.exe` : name;
  return folders.map((folder) => path.join(folder, file)).filter(isFile);
}

export function isWithin(location: string, folders: string[]): boolean {
  return [location, realPath(location)].some((candidate) =>
    [...folders, ...folders.map(realPath)].some((folder) => {
      const relative = path.relative(folder, candidate);
      return relative.split(path.sep)[0] !== ".." && !path.isAbsolute(relative);
    }),
  );
}

export function isFile(candidate: string): boolean {
  try {
    return fs.statSync(candidate).isFile();
  } catch {
    return false;
  }
}

function realPath(location: string): string {
  try {
    return fs.realpathSync(location);
  } catch {
    return location;
  }
}
