//! The random choices that a case is made from, as a tree that can be edited and played back.
//!
//! Any tree gives a case. A missing choice is zero, and generators list their simplest option first, so a smaller
//! tree gives a simpler case. Each part of a case has a subtree of its own, and so survives edits to the others.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    pub(crate) numbers: Vec<u32>,
    pub(crate) parts: Vec<Choices>,
}

/// Draws choices at random or from a tree, and records what it drew.
pub(crate) struct Source {
    random: Option<fastrand::Rng>,
    given: Choices,
    pub drawn: Choices,
}

impl Source {
    pub fn random(seed: u64) -> Self {
        Self { random: Some(fastrand::Rng::with_seed(seed)), given: Choices::default(), drawn: Choices::default() }
    }

    pub fn playing(given: Choices) -> Self {
        Self { random: None, given, drawn: Choices::default() }
    }

    fn draw(&mut self, count: usize, fresh: impl FnOnce(&mut fastrand::Rng) -> u32) -> usize {
        let given = self.given.numbers.get(self.drawn.numbers.len()).map_or(0, |number| number % count as u32);
        let number = self.random.as_mut().map_or(given, fresh);
        self.drawn.numbers.push(number);
        number as usize
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.draw(count, |random| random.u32(..count as u32))
    }

    pub fn between(&mut self, range: RangeInclusive<i32>) -> i32 {
        range.start() + self.below((range.end() - range.start() + 1) as usize) as i32
    }

    /// From `-reach` to `reach`; zero is the simplest.
    pub fn offset(&mut self, reach: i32) -> i32 {
        let number = self.between(0..=2 * reach);
        if number % 2 == 0 { -number / 2 } else { number / 2 + 1 }
    }

    /// The position of one of the weights, which is the likelier the greater it is. The first must not be zero.
    pub fn weighted(&mut self, weights: &[u32]) -> usize {
        let position = self.draw(weights.len(), |random| {
            let mut rest = random.u32(..weights.iter().sum::<u32>());
            let mut position = 0;
            while rest >= weights[position] {
                rest -= weights[position];
                position += 1;
            }
            position as u32
        });
        if weights[position] == 0 { 0 } else { position }
    }

    /// One of `options`, each of which comes after its weight.
    pub fn pick_weighted<T: Clone>(&mut self, options: &[(u32, T)]) -> T {
        let weights: Vec<u32> = options.iter().map(|(weight, _)| *weight).collect();
        options[self.weighted(&weights)].1.clone()
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.draw(2, |random| u32::from(random.u32(..100) < percent)) == 1 && percent > 0
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// A random order of `items`; the given one is the simplest.
    pub fn shuffled<T>(&mut self, mut items: Vec<T>) -> Vec<T> {
        (0..items.len()).map(|_| items.remove(self.below(items.len()))).collect()
    }

    /// Makes a part of the case from the next subtree.
    pub fn part<T>(&mut self, make: impl FnOnce(&mut Source) -> T) -> T {
        let given = self.given.parts.get_mut(self.drawn.parts.len()).map(std::mem::take).unwrap_or_default();
        let mut inner =
            Self { random: self.random.as_mut().map(fastrand::Rng::fork), given, drawn: Choices::default() };
        let made = make(&mut inner);
        self.drawn.parts.push(inner.drawn);
        made
    }

    /// Makes several parts. On playback there are as many as there are subtrees, so removing one removes its part.
    pub fn several<T>(&mut self, count: RangeInclusive<usize>, mut make: impl FnMut(&mut Source) -> T) -> Vec<T> {
        self.part(|list| {
            let given = list.given.parts.len().clamp(*count.start(), *count.end());
            let count = list
                .random
                .as_mut()
                .map_or(given, |random| random.u32(..) as usize % count.clone().count() + count.start());
            (0..count).map(|_| list.part(&mut make)).collect()
        })
    }

    /// As [`Source::several`], for parts that can fail. All are made even so, and the first error is given.
    pub fn try_several<T, E>(
        &mut self,
        count: RangeInclusive<usize>,
        make: impl FnMut(&mut Source) -> Result<T, E>,
    ) -> Result<Vec<T>, E> {
        self.several(count, make).into_iter().collect()
    }
}

/// Such as `(3,0,(1,)())`.
impl fmt::Display for Choices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(")?;
        for number in &self.numbers {
            write!(f, "{number},")?;
        }
        for part in &self.parts {
            part.fmt(f)?;
        }
        f.write_str(")")
    }
}

impl FromStr for Choices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a tree of choices");
        let mut open = vec![Self::default()];
        for token in text.split_inclusive(['(', ')', ',']) {
            if token == "(" {
                open.push(Self::default());
            } else if token == ")" {
                let part = open.pop().ok_or_else(malformed)?;
                open.last_mut().ok_or_else(malformed)?.parts.push(part);
            } else {
                let number = token.trim_end_matches(',').parse().map_err(|_| malformed())?;
                open.last_mut().ok_or_else(malformed)?.numbers.push(number);
            }
        }
        open.pop().filter(|_| open.is_empty()).and_then(|mut top| top.parts.pop()).ok_or_else(malformed)
    }
}
