export interface Split {
  /** Certain to stand before any marker, less the white space at its end. */
  readonly before: string;
  readonly found: boolean;
  /** What follows the marker, or if none was found, the ending that may yet turn out to lead up to one. */
  readonly rest: string;
}

/** Cuts text that is still arriving at the first `marker`, whose first character must occur in it only once. */
export function splitAt(text: string, marker: string): Split {
  const at = text.indexOf(marker);
  if (at >= 0) return { before: text.slice(0, at).trimEnd(), found: true, rest: text.slice(at + marker.length) };
  const last = text.lastIndexOf(marker.charAt(0));
  const before = (last >= 0 && marker.startsWith(text.slice(last)) ? text.slice(0, last) : text).trimEnd();
  return { before, found: false, rest: text.slice(before.length) };
}

/** Follows the nesting of JSON, a character at a time. It checks nothing. */
export class JsonNesting {
  depth = 0;
  #inString = false;
  #escaped = false;

  /** Returns whether the character stands outside every string. */
  read(character: string): boolean {
    if (this.#inString) {
      this.#inString = this.#escaped || character !== '"';
      this.#escaped = !this.#escaped && character === "\\";
      return false;
    }
    if (character === "{" || character === "[") this.depth++;
    else if (character === "}" || character === "]") this.depth--;
    this.#inString = character === '"';
    return true;
  }
}
