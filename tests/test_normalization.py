"""Every rule of the normaliser, and the splitter's hard cases. The readings are model-labelled."""

import pytest

import ttsbook
from ttsbook.text.normalization import RULES, VARIANTS, read_aloud
from ttsbook.text.phonemes import phonemize
from ttsbook.text.splitting import sentences

# A rule's name, a text, and what is said for it.
TABLE = """
citation | It opened.[4][5] Paris[2] grew, and a[2] is x. | It opened. Paris grew, and a two is x.
note mark | The treaty² was signed.¹² | The treaty was signed.
spaced ellipsis | It is . . . late. | It is... late.
web address | See https://a.org/b2 now. | See a dot org slash b two now.
other web address | Ask jo_b@mail.de now. | Ask jo underscore b at mail dot de now.
IP address | At 10.0.0.12 now. | At one zero dot zero dot zero dot one two now.
port | localhost:8000 | localhost colon eight zero zero zero
street | On Elm St. today. | On Elm Street today.
numbered street | 5 Elm St. Boston | five Elm Street Boston
other street | On Oak Ln today. | On Oak Lane today.
state | Salem, OR 97301 | Salem, Oregon nine seven three zero one
ZIP code | Zip code 10001-1234. | Zip code one zero zero zero one, one two three four.
abbreviation | Mr Lee vs. Gen. Ho | Mister Lee versus General Ho
title with no stop | Ms Green | Miz Green
suffix with no stop | Acme Ltd sold it. | Acme Limited sold it.
rarer abbreviation | Mme. Roy of Roy Bros. came. | Madame Roy of Roy Brothers came.
weekday | Sat. 3 May | Saturday the third of May
slashed abbreviation | Tea w/o milk | Tea without milk
initialism | The U.S.A. is big. | The USA is big.
label | See Fig. 3. | See figure three.
rarer label | Apt. 4 | apartment four
number sign | We are #1. | We are number one.
sharp | In C# now. | In C sharp now.
flat | In B♭ now. | In B flat now.
World War I | World War I ended. | World War one ended.
WWII | After WWII. | After World War two.
Roman heading | Act IV begins. | Act four begins.
other Roman heading | Chapter CXII, the part I like. | Chapter one hundred and twelve, the part I like.
Roman page | See page xiv now. | See page fourteen now.
Roman page range | See pages iv-ix. | See pages four to nine.
ruler | Henry VIII | Henry the eighth
other ruler | Catherine II | Catherine the second
first ruler | Charles I of Spain | Charles the first of Spain
crowned ruler | King Gustav III | King Gustav the third
Roman century | The XIX century | The nineteenth century
Roman year | Built MCMXC. | Built one thousand nine hundred and ninety.
intravenous | An IV drip, and IV fluids. | An I-V drip, and I-V fluids.
Roman numeral | Rocky II | Rocky two
ISO time | 2024-03-05T10:30:00 | March fifth, twenty twenty-four at ten thirty
Zulu time | At 10:30Z. | At ten thirty UTC.
joined time zone | At 10:30EST. | At ten thirty EST.
ISO date | 2024-03-05 | March fifth, twenty twenty-four
year first | 2024.3.5 | March fifth, twenty twenty-four
numeric date | 25/12/2020 or 3/4/05 | December twenty-fifth, twenty twenty or three, four, oh five
hyphenated date | 25-11-2021 | November twenty-fifth, twenty twenty-one
joined date | 5-Jan-2024 or Jan-05-2024 | the fifth of January twenty twenty-four or January fifth, twenty twenty-four
range of days | May 3-5 or 6-7 June | May third to fifth or the sixth to the seventh of June
month and day | Jan. 5 | January fifth
day and month | 4 July | the fourth of July
month and year | Oct. 1998 | October nineteen ninety-eight
month in any case | On july 4 we march 5 miles. | On July fourth we march five miles.
date with no year | Due 12/25. | Due December twenty-fifth.
time with seconds | 1:02:03 pm | one oh two and three seconds P-M
duration | 1:02:03 | one hour two minutes three seconds
lap time | 1:23.45 | one minute twenty-three point four five seconds
12-hour time | 7pm | seven P-M
24-hour time | 14:05 | fourteen oh five
range of times | 9am-5pm | nine A-M to five P-M
international phone | +44 20 7946 | plus four four, two zero, seven nine four six
other international phone | +15550142999 | plus one five five five zero one four two nine nine nine
long US phone | 1.800.555.0199 | one, eight zero zero, five five five, zero one nine nine
US phone | 555-0142 | five five five, zero one four two
free phone | 1-800-Flowers | one, eight zero zero, Flowers
national phone | 020 7946 | zero two zero, seven nine four six
number to call | Call 911. | Call nine one one.
card number | 4111 2222 3333 4444 | four one one one, two two two two, three three three three, four four four four
named code | The PIN is 1234. | The PIN is one two three four.
hexadecimal | 0x1F | zero x one F
serial number | B12345 | B one two three four five
subtraction | 9-4=5, and what is 7-2? | nine minus four equals five, and what is seven minus two?
groups of digits | 123-45-6789 | one two three, four five, six seven eight nine
year and month | 2024-03 | March twenty twenty-four
pair of numbers | A 737-200 | A seven hundred and thirty-seven, two hundred
hyphen in a name | B7-12 or 6-2-kx | B seven, twelve or six, two-kx
spaced thousands | 10 000 men, on May 5 300 men | ten thousand men, on May fifth three hundred men
Indian grouping | 1,00,000 | one hundred thousand
decimal comma | 1.200,50 € | one thousand two hundred euros and fifty cents
currency code | USD 20 | twenty dollars
price with no zero | $.50 | fifty cents
negative price | $-4 | minus four dollars
dash for minus | It fell to –5. | It fell to minus five.
dotted unit | At 30 m.p.h. on ice. | At thirty miles per hour on ice.
spaced degree | 20º C | twenty degrees Celsius
range of prices | $5-10 million or $2 to $3 billion | five to ten million dollars or two to three billion dollars
named currency | CHF 5 or 6 million JPY | five Swiss francs or six million yen
price before a noun | A $2 toy, the $20 bill | A two dollar toy, the twenty dollar bill
price before a noun | A $5 million flat | A five million dollar flat
price with a spaced scale | $5 bn | five billion dollars
price | £1.01 | one pound and one penny
price with its sign last | 5€ | five euros
height | 5'11" | five foot eleven
angle | 12°30' | twelve degrees thirty minutes
area or volume | 5 m² or 6 cu ft | five square meters or six cubic feet
million or metres | 5m users | five M users
measure before a noun | A 5 km run | A five kilometer run
measure | 1 ft at 20ºC | one foot at twenty degrees Celsius
technical measure | 14 kWh | fourteen kilowatt hours
seconds or hours | 3 s or 2h | three seconds or two hours
inches | 5in wide | five inches wide
rate | $30/month at 9 m/s² | thirty dollars per month at nine meters per second squared
operator | x != y >= 3 | x is not equal to y greater than or equal to three
comparison | In <5% of runs | In less than five percent of runs
scientific notation | 2e-5 | two times ten to the power of minus five
power | 10⁶ or 10⁻¹² | ten to the power of six or ten to the power of minus twelve
exponent | 2^8 | two to the power of eight
other exponent | 2**8 or x^n | two to the power of eight or x to the power of n
about | ~5 | about five
range | 10-15, 1914-18 | ten to fifteen, nineteen fourteen to eighteen
range of measures | 5kg-9kg | five kilograms to nine kilograms
minus | -5 and COVID-19 | minus five and COVID-nineteen
minus sign | x − y | x minus y
times | 3x4 | three times four
other times | 2*(3) | two times (three)
list number | 1. Wait. | one, Wait.
fraction with an ending | 2/3rds | two thirds
ordinal | 21st | twenty-first
decade | The '80s | The eighties
two years | 2023/24 | twenty twenty-three slash twenty-four
year after a cue | In 1066 horses came. | In ten sixty-six horses came.
four digits in a sum | 1+1500 | one plus one thousand five hundred
year | 1998 was wet. | nineteen ninety-eight was wet.
mixed number | 2 3/4 | two and three quarters
other mixed number | 2 3/16 | two and three sixteenths
quotient | 120/80, 2/22 or 3/4 | one hundred and twenty over eighty, two slash twenty-two or three quarters
fraction | 24/7 | twenty-four seven
version | 1.2.3 | one point two point three
ratio | 3:1 | three to one
list comma | 1,2 | one, two
letter A | A4 | A-four
number | 1,200.05 | one thousand two hundred point zero five
square or cube | x² | x squared
superscript | Carbon is ¹⁴C. | Carbon is fourteen C.
sign | R&D | R and D
Greek letter | π = 3.14 | pi equals three point one four
"""
EXAMPLES = [line.split(" | ") for line in TABLE.strip().splitlines()]
NAMES = {each.name for each in [*RULES, *VARIANTS]}


@pytest.mark.parametrize(("name", "written", "said"), EXAMPLES, ids=[name for name, *_ in EXAMPLES])
def test_a_rule_gives_its_reading(name, written, said):
    assert read_aloud(written) == said


def test_every_rule_has_an_example():
    assert {name for name, *_ in EXAMPLES} == NAMES - {"digit"}  # that one is a last resort, which fuzzing reaches


def test_prose_is_left_as_it_is():
    prose = "I may mix a civil part I did not like, and/or A man in the sun. Sat down, did I? No, in 'Act I say so."
    assert ttsbook.normalize(prose) == prose.replace("/", " ")


@pytest.mark.parametrize(
    ("written", "sounds"),
    [("Shh, go.", "^ʃʃ, "), ("Mmm, good.", "^ˈʌmm, "), ("W-what?", "^wˈʌwˈɒt?"), ("Plan A works.", "^plˈan ˈeɪ ")],
)
def test_interjections_stutters_and_the_letter_a(written, sounds):
    assert phonemize(read_aloud(written)).startswith(sounds)


def test_the_article_and_real_initials_are_not_respelt():
    assert phonemize("A man ran a T-test.") == "^ɐ mˈan ɹˈan ɐ tˈiːtˈɛst.$"


@pytest.mark.parametrize(
    "text",
    [
        "We took plan B.|It worked for J. A. Smith.",
        "He left the U.S.|Then the U.S. Army came.",
        "It is on Maple St.|The St. Louis train is late.",
        "It opened in spring.[4]|It closed.²|Nobody came.",
        "1. Boil it.|2. Turn to page 3.|Then wait.",
        "a) Salt|b) Pepper",
        "Ask Mme. Roy or Albert I. Roy.|It was you and I.|Roy knows.",
        "The trouble is . . . nobody asked . . . .|She left.",
        "Oh!|how odd.|She works for Yahoo! in Rome.",
    ],
)
def test_sentences_end_where_the_bars_are(text):
    assert list(sentences(text.replace("|", " "))) == text.split("|")
