import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { parse } from 'csv-parse/sync';
import { isSupportedCountry, type CountryCode } from 'libphonenumber-js';
import { HoldfastError, messageOf } from '../../base/errors.js';
import { readPhoneNumber } from './phone-number.js';

export interface Contact {
  /** In E.164 form. */
  number: string;
  line: number;
  /** The row's other cells, by their header in lower case. */
  fields: Record<string, string>;
}

export interface ContactList {
  /** One for each number, in the order of the file. */
  contacts: Contact[];
  /** Rows that were left out because an earlier row has their number. */
  duplicates: { number: string; line: number; firstLine: number }[];
}

export interface ContactListOptions {
  /** The country of numbers that have no `+`, such as `US`. Without it they are refused. */
  country?: string | undefined;
  /** The header of the numbers' column, if it is not a usual one or several are. */
  column?: string | undefined;
}

interface Row {
  line: number;
  cells: string[];
}

interface BadRow {
  line: number;
  value: string;
  problem: string;
}

export const MAX_CONTACT_LIST_BYTES = 16 * 1024 * 1024;
const SEPARATORS = [',', ';', '\t', '|'];
const HEADER_WITHIN_ROWS = 50;
const BAD_ROWS_SHOWN = 10;
const NUMBER_HEADER =
  /^((tele|cell|mobile)?phone|tel|mobile|cell)(number|no)?$|^number$|^(联系)?(电话|手机)(号码?)?$|^号码$/;

/** Reads a CSV file of contacts. If any row is bad it gives none of them, so nothing is dialled from half a list. */
export async function readContactList(path: string, options: ContactListOptions = {}): Promise<ContactList> {
  // One byte past the limit is enough to refuse the file, however large it is.
  const bytes = await buffer(createReadStream(path, { end: MAX_CONTACT_LIST_BYTES })).catch((error: unknown) => {
    throw invalid(`cannot be read: ${messageOf(error)}`);
  });
  return parseContactList(bytes, options);
}

export function parseContactList(csv: Buffer | string, options: ContactListOptions = {}): ContactList {
  if (Buffer.byteLength(csv) > MAX_CONTACT_LIST_BYTES) {
    throw new HoldfastError('LIMIT_EXCEEDED', `The contact list is over ${MAX_CONTACT_LIST_BYTES} bytes. Split it.`);
  }
  const country = countryOf(options.country);
  const { separator, header, column } = findHeader(csv, options.column);
  const names = header.cells.map((cell) => cell.trim().toLowerCase());
  const contacts = new Map<string, Contact>();
  const duplicates: ContactList['duplicates'] = [];
  const badRows: BadRow[] = [];

  for (const { line, cells } of readRows(csv, separator)) {
    if (line <= header.line || cells.every(isBlank)) continue;
    const value = cells[column] ?? '';
    const reading = cells.slice(names.length).every(isBlank)
      ? readPhoneNumber(value, country)
      : { problem: 'the row has more cells than the header; put quotes around a cell that holds the separator' };
    if ('problem' in reading) {
      badRows.push({ line, value: value.slice(0, 60), problem: reading.problem });
      continue;
    }
    const { number } = reading;
    const first = contacts.get(number);
    const fields = names.flatMap((name, index) =>
      name && index !== column ? [[name, cells[index]?.trim() ?? '']] : [],
    );
    if (first) duplicates.push({ number, line, firstLine: first.line });
    else contacts.set(number, { number, line, fields: Object.fromEntries(fields) });
  }
  if (badRows.length > 0) throw badRowsError(badRows);
  return { contacts: [...contacts.values()], duplicates };
}

function countryOf(given: string | undefined): CountryCode | undefined {
  const code = given?.toUpperCase();
  if (code === undefined || isSupportedCountry(code)) return code;
  throw new HoldfastError('INVALID_INPUT', `"${given}" is not a country. Use a two-letter code such as US or CN.`);
}

/** The header is the first row that names the numbers' column, and the separator is the one that splits it finest. */
function findHeader(
  csv: Buffer | string,
  wanted: string | undefined,
): { separator: string; header: Row; column: number } {
  const namesNumbers = (cell: string): boolean =>
    wanted ? keyOf(cell) === keyOf(wanted) : NUMBER_HEADER.test(keyOf(cell));
  const candidates = SEPARATORS.flatMap((separator) => {
    const header = readFirstRows(csv, separator).find((row) => row.cells.some(namesNumbers));
    return header ? [{ separator, header }] : [];
  });
  const [best] = candidates.sort((a, b) => b.header.cells.length - a.header.cells.length);
  if (!best) {
    throw invalid(
      `has no column "${wanted ?? 'phone'}". Add a header row, or name the column, and save it as UTF-8 CSV.`,
    );
  }
  const matches = best.header.cells.filter(namesNumbers);
  if (matches.length > 1) {
    throw invalid(
      `has several columns of numbers on line ${best.header.line}: ${matches.join(', ')}. Name the one to call.`,
    );
  }
  return { ...best, column: best.header.cells.findIndex(namesNumbers) };
}

/** Under the wrong separator quotes make no sense, so this gives the rows before the first error. */
function readFirstRows(csv: Buffer | string, separator: string): Row[] {
  const rows: Row[] = [];
  try {
    return readRows(csv, separator, HEADER_WITHIN_ROWS, rows);
  } catch {
    return rows;
  }
}

function readRows(csv: Buffer | string, separator: string, limit = -1, rows: Row[] = []): Row[] {
  // csv-parse counts the line on which a row ends, and counts a quoted CRLF as two.
  let line = 1;
  const keep = (cells: string[]): string[] => {
    rows.push({ line, cells });
    line += cells.join(separator).split(/\r\n|\r|\n/).length;
    return cells;
  };
  try {
    const lenient = { bom: true, ltrim: true, relax_column_count: true, relax_quotes: true };
    parse(csv, {
      ...lenient,
      delimiter: separator,
      record_delimiter: ['\r\n', '\n', '\r'],
      to: limit,
      on_record: keep,
    });
  } catch (error) {
    throw invalid(`is not CSV from line ${line} on: ${messageOf(error)}`);
  }
  return rows;
}

function keyOf(header: string): string {
  return header
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');
}

function isBlank(cell: string): boolean {
  return cell.trim() === '';
}

function badRowsError(badRows: BadRow[]): HoldfastError {
  const lines = badRows
    .slice(0, BAD_ROWS_SHOWN)
    .map(({ line, value, problem }) => `line ${line}, ${JSON.stringify(value)}: ${problem}`);
  if (badRows.length > BAD_ROWS_SHOWN) lines.push(`and ${badRows.length - BAD_ROWS_SHOWN} more`);
  return invalid(`has bad rows:\n  ${lines.join('\n  ')}`, { badRows });
}

function invalid(problem: string, details?: Record<string, unknown>): HoldfastError {
  return new HoldfastError('INVALID_INPUT', `The contact list ${problem}`, details);
}
