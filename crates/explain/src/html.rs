//! Text and numbers as they are written into the page.

use std::fmt::{self, Display, Write};
use std::time::Duration;

/// Appends to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)+) => {{ let _ = std::fmt::Write::write_fmt(&mut $out, format_args!($($format)+)); }};
}
pub(crate) use put;

/// Displays as text, in an element or a quoted attribute. All that comes from the user goes through it.
pub struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for letter in self.0.to_string().chars() {
            match letter {
                '&' => f.write_str("&amp;")?,
                '<' => f.write_str("&lt;")?,
                '>' => f.write_str("&gt;")?,
                '"' | '\'' => write!(f, "&#{};", letter as u32)?,
                _ => f.write_char(letter)?,
            }
        }
        Ok(())
    }
}

/// One tab of the page.
pub struct Section {
    pub name: &'static str,
    pub body: String,
}

pub fn tabs(sections: &[Section]) -> String {
    let mut html = String::from("<nav role=tablist hidden>");
    for section in sections {
        put!(html, "<button role=tab>{}</button>", section.name);
    }
    html += "</nav>\n<main>";
    for Section { name, body } in sections {
        put!(html, "<section role=tabpanel aria-label='{name}'><h2>{name}</h2>\n{body}</section>\n");
    }
    html + "</main>\n"
}

/// At most `most` letters of `text`.
pub fn shortened(text: &str, most: usize) -> String {
    if text.chars().count() <= most { text.to_owned() } else { text.chars().take(most - 1).chain(['…']).collect() }
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn extents(extents: &[i64]) -> String {
    if extents.is_empty() { "scalar".into() } else { joined(extents, " × ") }
}

/// Three digits, in the largest of `units` that suits. Each is a thousand times the one before.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1e3;
        unit += 1;
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$}{}", units[unit])
}

pub fn count(value: f64) -> String {
    scaled(value, &["", "\u{a0}k", "\u{a0}M", "\u{a0}G", "\u{a0}T"])
}

pub fn bytes(value: f64) -> String {
    scaled(value, &["\u{a0}B", "\u{a0}kB", "\u{a0}MB", "\u{a0}GB", "\u{a0}TB"])
}

pub fn duration(time: Duration) -> String {
    scaled(time.as_nanos() as f64, &["\u{a0}ns", "\u{a0}µs", "\u{a0}ms", "\u{a0}s"])
}

pub fn times(ratio: f64) -> String {
    if ratio < 9.995 { format!("{ratio:.2}×") } else { format!("{}×", count(ratio)) }
}

/// A bar that is filled to `share`, of one.
pub fn bar(share: f64) -> String {
    format!("<span class=bar><i style='width:{:.1}%'></i></span>", 100.0 * share)
}
