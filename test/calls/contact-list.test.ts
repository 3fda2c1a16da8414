import fc from 'fast-check';
import { MAX_CONTACT_LIST_BYTES, parseContactList, readContactList } from 'holdfast/calls';
import { expect, test } from 'vitest';

const seed = Number(process.env.SEED ?? 1);
const numbersOf = (csv, options?) => parseContactList(csv, options).contacts.map((contact) => contact.number);
const PLAIN = 'label,phone\nfirst,+12025550100\nsecond,+442079460006\n';

test.each([
  ['semicolons', PLAIN.replaceAll(',', ';')],
  ['tabs and an empty first cell', 'label\tphone\n\t+12025550100\nsecond\t+442079460006'],
  ['a BOM and CRLF', `\uFEFF${PLAIN.replaceAll('\n', '\r\n')}`],
  [
    'UTF-16 from a spreadsheet',
    Buffer.from(`\uFEFF${PLAIN.replaceAll(',', '\t').replaceAll('\n', '\r\n')}`, 'utf16le'),
  ],
  ['mixed line ends', 'label,phone\r\nfirst,+12025550100\nsecond,+442079460006\r'],
  ['another header', PLAIN.replace('phone', ' Phone_Number ')],
  ['a Chinese header', PLAIN.replace('phone', '手机号')],
  ['a title and empty rows', `Calls for Monday, north\n\n${PLAIN.replace('\nsecond', '\n,\n\nsecond')}\n\n`],
  ['quotes after spaces', 'label, phone\n"first, of two", "+1 (202) 555-0100"\nsecond, "+44 (0)20 7946 0006"'],
  ['text guards of spreadsheets', 'phone\n\'+12025550100\n="+442079460006"'],
  [
    'pasted and full-width numbers',
    'phone\n\u202A+1\u00A0202\u2011555\u20130100\u202C\n（＋４４）２０７９４６０００６',
  ],
])('a list with %s gives the same numbers', (_, csv) => {
  expect(numbersOf(csv)).toEqual(['+12025550100', '+442079460006']);
});

test('two spellings of one number are one contact', () => {
  expect(parseContactList('Label,phone\na,(202) 555-0100\nb,+1 202.555.0100', { country: 'us' })).toEqual({
    contacts: [{ number: '+12025550100', line: 2, fields: { label: 'a' } }],
    duplicates: [{ number: '+12025550100', line: 3, firstLine: 2 }],
  });
});

test.each([
  ['1.38E+10', /spreadsheet/],
  ['1,20256E+10', /spreadsheet/],
  ['2025550100.0', /spreadsheet/],
  ['-854', /not a phone number/],
  ['+1 202 555 0100 ext. 7', /not a phone number/],
  ['+12025550100@elsewhere', /not a phone number/],
  ['+1 202 555 01', /no such number/],
  ['', /missing/],
  ['+12025550100;+12025550101', /more cells/],
])('the number "%s" is refused with its line', (value, problem) => {
  const csv = `Title\r\nlabel;phone\r\n"two\r\nlines";+12025550100\r\n\r\nbad;${value}\r\n`;
  expect(() => parseContactList(csv, { country: 'US' })).toThrow(new RegExp(`line 6, .*${problem.source}`));
});

test('neither a country nor a column is guessed', () => {
  expect(() => numbersOf('phone\n12025550100')).toThrow(/line 2.*no country code/);
  expect(() => numbersOf(PLAIN, { country: 'USA' })).toThrow(/not a country/);
  expect(() => numbersOf('+12025550100')).toThrow(/no column "phone"/);
  const twoColumns = 'phone,mobile\n+12025550100,+12025550101';
  expect(() => numbersOf(twoColumns)).toThrow(/several columns/);
  expect(numbersOf(twoColumns, { column: 'Mobile' })).toEqual(['+12025550101']);
});

test('a quote that is never closed is named, and does not swallow the rest', () => {
  expect(() => numbersOf('phone,label\n+12025550100,"open\n+12025550101,b')).toThrow(/from line 2/);
});

test('a missing or oversized file is refused', async () => {
  await expect(readContactList('missing.csv')).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  await expect(readContactList('/dev/zero')).rejects.toThrow(`over ${MAX_CONTACT_LIST_BYTES} bytes`);
});

test('any labels, separator and punctuation give back the numbers and their lines', () => {
  const row = fc.record({
    last: fc.integer({ min: 100, max: 199 }),
    gap: fc.constantFrom('', ' ', '-', '.'),
    label: fc.string({ unit: fc.constantFrom(...'a,;|"\t\n 电') }),
  });
  const rows = fc.uniqueArray(row, { selector: ({ last }) => last });
  const property = fc.property(
    rows,
    fc.constantFrom(...',;\t|'),
    fc.constantFrom('\n', '\r\n'),
    (given, separator, end) => {
      let csv = `label${separator}phone${end}`;
      const expected = given.map(({ last, gap, label }) => {
        const line = csv.split('\n').length;
        csv += `"${label.replaceAll('"', '""')}"${separator}${['+1', 202, 555, `0${last}`].join(gap)}${end}`;
        return { number: `+12025550${last}`, line, fields: { label: label.trim() } };
      });
      expect(parseContactList(csv).contacts).toEqual(expected);
    },
  );
  fc.assert(property, { seed, numRuns: 300 });
});

test('any text gives E.164 numbers or a named error', () => {
  const piece = fc.oneof(
    fc.constantFrom('phone\n', '+1202555', '0100', 'E+10', ...'",;\t\r\n\0+'),
    fc.string({ unit: 'binary', maxLength: 2 }),
  );
  const property = fc.property(fc.array(piece, { maxLength: 20 }), (pieces) => {
    let numbers;
    try {
      numbers = numbersOf(`phone\n${pieces.join('')}`, { country: 'US' });
    } catch (error) {
      return void expect(error.code).toBe('INVALID_INPUT');
    }
    for (const number of numbers) expect(number).toMatch(/^\+\d{4,17}$/);
  });
  fc.assert(property, { seed, numRuns: 2000 });
});
