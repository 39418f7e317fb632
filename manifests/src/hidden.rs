//! The characters that a reader does not see, going by Unicode's own properties.

use std::cell::LazyCell;

use icu_properties::props::{
    BidiClass, BinaryProperty, DefaultIgnorableCodePoint, Emoji, EmojiModifier, EnumeratedProperty,
    ExtendedPictographic, Ideographic, Math, Script, VariationSelector,
};

const EMOJI_STYLE: char = '\u{fe0f}';
const KEYCAP: char = '\u{20e3}';
const BLACK_FLAG: char = '\u{1f3f4}';
/// What follows the black flag in those of England, Scotland and Wales: the only emoji with tag characters.
const FLAG_TAGS: [&str; 3] = [
    "\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];
/// The scripts whose spelling needs no joiner and no invisible space.
const UNJOINED: [Script; 10] = [
    Script::Common,
    Script::Inherited,
    Script::Unknown,
    Script::Latin,
    Script::Greek,
    Script::Cyrillic,
    Script::Han,
    Script::Hiragana,
    Script::Katakana,
    Script::Hangul,
];

/// Whether `character` has no shape of its own. Tabs and line ends do not count.
pub fn is_invisible(character: char) -> bool {
    match character {
        '\t' | '\n' | '\r' | ' '..='~' => false,
        // Unicode leaves the annotation marks out of the property, but hardly anything draws them.
        '\u{fff9}'..='\u{fffb}' => true,
        _ => character.is_control() || DefaultIgnorableCodePoint::for_char(character),
    }
}

/// The offset of each invisible character that does no work in an emoji or a word.
pub fn find(text: &str) -> impl Iterator<Item = (usize, char)> {
    let is_right_to_left = |it| matches!(BidiClass::for_char(it), BidiClass::RightToLeft | BidiClass::ArabicLetter);
    let has_right_to_left = LazyCell::new(move || text.chars().any(|it| is_right_to_left(it) && !is_invisible(it)));
    let mut flag_end = 0;
    text.char_indices().filter(|(_, character)| is_invisible(*character)).filter(move |(at, character)| {
        let (before, after) = (&text[..*at], &text[at + character.len_utf8()..]);
        if let Some(tags) = FLAG_TAGS.iter().find(|tags| before.ends_with(BLACK_FLAG) && text[*at..].starts_with(*tags))
        {
            flag_end = at + tags.len();
        }
        *at >= flag_end && !does_work(before, *character, after, || *has_right_to_left)
    })
}

/// One at a time only: a run can spell a message.
fn does_work(before: &str, character: char, after: &str, has_right_to_left: impl Fn() -> bool) -> bool {
    let (previous, next) = (before.chars().next_back().unwrap_or(' '), after.chars().next().unwrap_or(' '));
    let is_alone = !is_invisible(previous) && !is_invisible(next);
    // An Arabic letter's vowel mark has no script of its own.
    let is_in_joined_script = || {
        let base = before.chars().rev().take(3).find(|it| Script::for_char(*it) != Script::Inherited);
        base.into_iter().chain([next]).any(|it| !UNJOINED.contains(&Script::for_char(it)))
    };
    match character {
        '\u{200d}' if joins_emoji(before, next) => true,
        '\u{fe0e}' | EMOJI_STYLE => {
            Emoji::for_char(previous) && !VariationSelector::for_char(next) && (!previous.is_ascii() || next == KEYCAP)
        }
        _ if !is_alone => false,
        '\u{ad}' => previous.is_alphabetic() && next.is_alphabetic(),
        '\u{61c}' | '\u{200e}' | '\u{200f}' => has_right_to_left(),
        '\u{34f}' | '\u{200b}'..='\u{200d}' | '\u{2060}' => is_in_joined_script(),
        '\u{180b}'..='\u{180f}' => Script::for_char(previous) == Script::Mongolian,
        '\u{fe00}'..='\u{fe06}' if !previous.is_ascii() => {
            Ideographic::for_char(previous) || Math::for_char(previous) || is_in_joined_script()
        }
        // No registered variant of an ideograph has a later selector.
        '\u{e0100}'..='\u{e011f}' => Ideographic::for_char(previous),
        _ => false,
    }
}

fn joins_emoji(before: &str, next: char) -> bool {
    let previous = before.strip_suffix(EMOJI_STYLE).unwrap_or(before).chars().next_back();
    ExtendedPictographic::for_char(next)
        && previous.is_some_and(|it| ExtendedPictographic::for_char(it) || EmojiModifier::for_char(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emoji_and_the_joiners_of_each_script_are_not_hidden() {
        for text in [
            "a\tb\r\n",
            "👩\u{200d}👩\u{200d}👧 👩🏽\u{200d}💻",
            "❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3} ☺\u{fe0e}",
            &format!("{BLACK_FLAG}{}", FLAG_TAGS[1]),
            "می\u{200c}خواهم بِ\u{200d}",
            "क्\u{200d}ष ශ්\u{200d}රී ന്\u{200d}",
            "ภาษา\u{200b}ไทย",
            "ᠭ\u{180b}ᠠ",
            "葛\u{e0100} ∩\u{fe00}",
            "שלום!\u{200f}",
            "Silben\u{ad}trennung",
        ] {
            assert_eq!(find(text).next(), None, "{text}");
        }
    }

    #[test]
    fn a_run_or_a_character_out_of_place_is_hidden() {
        for (text, count) in [
            ("a\u{200b}b\u{2060}c\u{200d}d\u{200c}e\u{200e}f\u{feff}", 6),
            ("ภ\u{200b}\u{200b}ไ", 2),
            ("ی\u{200c}\u{200d}\u{200c}خ", 3),
            ("😀\u{fe0f}\u{fe0f}\u{fe01}\u{e0148}", 4),
            ("a\u{fe0f}1\u{fe0f}b\u{e0100}葛\u{e0148}", 4),
            ("👩\u{200d}\u{200d}👧", 2),
            ("\u{3164}\u{2062}\u{fff9}\u{1d173}\u{ad}", 5),
            ("\u{1f3f4}\u{e0068}\u{e007f}", 2),
        ] {
            assert_eq!(find(text).count(), count, "{text:?}");
        }
    }
}
