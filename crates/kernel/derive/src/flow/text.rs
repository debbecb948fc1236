//! The kernel's functions that compare and parse text.

use super::{Part, Place, Slot, Value, Walk};

impl<'a> Walk<'_, 'a> {
    /// The slot that points to the text, if that is the program's.
    fn text_of(&self, value: Value<'a>) -> Option<Slot> {
        match self.contents(value) {
            Value::Copy(slot) => Some(slot),
            Value::Address(slot) | Value::Of(slot) => match self.slots.place(slot) {
                Place::Target(text) => Some(text),
                _ => Some(slot),
            }
            .filter(|&it| self.slots.is_input(it)),
            _ => None,
        }
    }

    /// `words` is one, or a table of them.
    pub(super) fn note_words(&mut self, text: Slot, words: Value<'a>) {
        let words = match words {
            Value::Data(table) => {
                Vec::from_iter(table.rows(self.program).iter().map(|it| it.value))
            }
            other => other.choices().to_vec(),
        };
        let words = Vec::from_iter(words.iter().filter_map(|it| it.text()));
        self.last_word = words.first().copied().filter(|_| words.len() == 1);
        let facts = self.facts(text);
        facts.is_text = true;
        facts.is_key |= words.is_empty();
        facts.words.extend(words);
    }

    pub(super) fn text_call(&mut self, name: &str, arguments: &[Value<'a>]) -> Option<Value<'a>> {
        let (at, text) =
            (arguments.iter().enumerate()).find_map(|(at, &it)| Some((at, self.text_of(it)?)))?;
        match (name, arguments) {
            (
                "strcmp" | "strncmp" | "strcasecmp" | "strncasecmp" | "sysfs_streq"
                | "str_has_prefix" | "strstarts" | "strstr",
                [_, _, ..],
            ) => self.note_words(text, arguments[usize::from(at == 0)]),
            ("memcmp", [word @ Value::Text(_), ..] | [_, word @ Value::Text(_), ..])
            | ("match_string" | "sysfs_match_string", [word, ..]) => self.note_words(text, *word),
            ("kstrtobool" | "kstrtobool_from_user" | "strtobool", _) => {
                self.facts(text).words.extend(["0", "1"]);
            }
            ("strsep" | "strchr" | "strnchr" | "strpbrk", [_, .., separator]) => {
                let separator = match *separator {
                    Value::Text(all) => all.chars().next(),
                    other => other.number().map(|it| char::from(it as u8)),
                };
                let facts = self.facts(text);
                facts.is_text = true;
                facts.separator = separator
                    .filter(|it| !"\n\0".contains(*it))
                    .or(facts.separator);
                return Some(Value::Copy(text));
            }
            ("strim" | "strstrip" | "skip_spaces" | "kstrdup" | "kstrndup" | "kmemdup_nul", _) => {
                self.facts(text).is_text = true;
                return Some(Value::Copy(text));
            }
            ("strlen" | "strnlen", _) => self.facts(text).is_text = true,
            ("strscpy" | "strlcpy" | "strncpy" | "strcpy" | "strscpy_pad", [to, ..]) if at == 1 => {
                self.facts(text).is_text = true;
                if let Value::Address(buffer) = to {
                    self.store(*buffer, Value::Copy(text));
                }
            }
            ("sscanf", [_, Value::Text(format), results @ ..]) => self.scan(text, format, results),
            ("match_token", [_, Value::Data(table), _]) => {
                for row in table.rows(self.program) {
                    let pattern = row
                        .value
                        .data()
                        .map(|it| it.member(self.program, "pattern"));
                    if let Some(Value::Text(pattern)) = pattern {
                        self.scan(text, pattern, &[]);
                    }
                }
            }
            ("memparse", _) => return Some(Value::Of(self.number_in(text, None))),
            (_, [.., base]) if name.starts_with("simple_strto") => {
                return Some(Value::Of(self.number_in(text, base.number())));
            }
            (_, [.., base, result]) if name.starts_with("kstrto") => {
                let number = self.number_in(text, base.number());
                self.put(*result, Value::Of(number));
            }
            _ => return None,
        }
        Some(Value::Unknown)
    }

    /// `*pointer = value`.
    pub(super) fn put(&mut self, pointer: Value<'a>, value: Value<'a>) {
        if let Value::Address(slot) = pointer {
            self.assign(slot, crate::c::Ty::Unknown, value);
        }
    }

    /// Numbers that are parsed one after the other make up one line.
    fn number_in(&mut self, text: Slot, base: Option<i64>) -> Slot {
        let (number, keyword) = (self.slots.at(Place::Input), self.keyword);
        let part = if base == Some(16) {
            Part::Hex(number)
        } else {
            Part::Decimal(number)
        };
        let formats = &mut self.facts(text).formats;
        match formats.last_mut() {
            Some((last, parts))
                if *last == keyword && !matches!(parts[..], [Part::Literal(_), ..]) =>
            {
                parts.push(part);
            }
            _ => formats.push((keyword, vec![part])),
        }
        number
    }

    fn scan(&mut self, text: Slot, format: &'a str, results: &[Value<'a>]) {
        let (mut pieces, mut results) = (format.split('%'), results.iter().copied());
        let mut parts = Vec::from_iter(pieces.next().map(Part::Literal));
        for piece in pieces {
            let rest =
                piece.trim_start_matches(|it: char| it.is_ascii_digit() || "*hlLzt".contains(it));
            let slot = self.slots.at(Place::Input);
            let (part, value, after) = match rest.split_at_checked(1).unwrap_or_default() {
                ("x" | "X", after) => (Some(Part::Hex(slot)), Value::Of(slot), after),
                ("d" | "u" | "i" | "o", after) => {
                    (Some(Part::Decimal(slot)), Value::Of(slot), after)
                }
                ("s" | "c", after) => (Some(Part::Word(slot)), Value::Copy(slot), after),
                ("[", after) => {
                    let after = after.split_once(']').unwrap_or_default().1;
                    (Some(Part::Word(slot)), Value::Copy(slot), after)
                }
                (_, after) => (None, Value::Unknown, after),
            };
            parts.extend(part.into_iter().chain([Part::Literal(after)]));
            if !piece.starts_with('*') {
                self.put(results.next().unwrap_or(Value::Unknown), value);
            }
        }
        let keyword = self.keyword;
        self.facts(text).formats.push((keyword, parts));
    }
}
