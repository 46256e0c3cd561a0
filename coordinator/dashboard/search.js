// What the text in the search box could mean.

/**
 * The filters to try, the likeliest first. Any text could be a label.
 * @param {string} text
 * @returns {Record<string, string>[]}
 */
export function readings(text) {
  const lower = text.toLowerCase();
  // Such as "f01001", "f01001 12", "f01001/12", or Lotus's "s-t01001-12".
  const [, miner, ofMiner] =
    lower.match(/^(?:s-)?([ft]0\d{1,19})(?:[\s,/:-]+(?:sector\s*)?(\d{1,19}))?$/) ?? [];
  const [, sector] = lower.match(/^(?:sector\s*)?(\d{1,19})$/) ?? [];
  /** @type {Record<string, string>[]} */
  const found = [];
  if (miner) found.push({ miner, sector: ofMiner ?? "" });
  if (sector) found.push({ sector });
  if (/^[0-9a-f]{8,24}(-[1-9]\d{0,8})?$/.test(lower)) found.push({ id: lower });
  return [...found, { label: text }];
}
