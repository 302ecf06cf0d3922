/** GPT-2's letter for each byte: a printable Latin-1 byte is itself, and the rest count up from U+0100. */
export const BYTE_LETTERS: readonly string[] = (() => {
  let spare = 0x100;
  return Array.from({ length: 256 }, (_, byte) => {
    const letter = String.fromCharCode(byte);
    return /[!-~¡-¬®-ÿ]/.test(letter) ? letter : String.fromCharCode(spare++);
  });
})();
