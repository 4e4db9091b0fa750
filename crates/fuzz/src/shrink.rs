//! Makes a failing case as small as it can, by editing its choices while it still fails.

use crate::choices::Choices;

/// `fails` is asked at most `budget` times. It gives back the choices that a failing case really used.
pub(crate) fn shrink(
    mut best: Choices,
    mut budget: usize,
    mut fails: impl FnMut(Choices) -> Option<Choices>,
) -> Choices {
    let passes: [fn(&Choices) -> Vec<Choices>; 2] = [with_fewer_parts, with_smaller_numbers];
    loop {
        let before = size(&best);
        for edits in passes {
            let mut position = 0;
            let mut attempt = 0;
            while let Some(node) = nth(&mut best.clone(), position) {
                let Some(edit) = edits(node).into_iter().nth(attempt) else {
                    position += 1;
                    attempt = 0;
                    continue;
                };
                let Some(left) = budget.checked_sub(1) else { return best };
                budget = left;
                let mut candidate = best.clone();
                *nth(&mut candidate, position).expect("a copy has the same nodes") = edit;
                match fails(candidate).filter(|smaller| size(smaller) < size(&best)) {
                    Some(smaller) => best = smaller,
                    None => attempt += 1,
                }
            }
        }
        if size(&best) == before {
            return best;
        }
    }
}

/// How far a tree is from the simplest. Earlier fields count first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Size {
    nonzero_numbers: usize,
    parts: usize,
    sum_of_numbers: u64,
}

fn size(choices: &Choices) -> Size {
    let mut total = Size {
        nonzero_numbers: choices.numbers.iter().filter(|number| **number != 0).count(),
        parts: 1,
        sum_of_numbers: choices.numbers.iter().copied().map(u64::from).sum(),
    };
    for part in choices.parts.iter().map(size) {
        total.nonzero_numbers += part.nonzero_numbers;
        total.parts += part.parts;
        total.sum_of_numbers += part.sum_of_numbers;
    }
    total
}

/// The subtree at `position`, counting level by level, so that large parts come first.
fn nth(tree: &mut Choices, position: usize) -> Option<&mut Choices> {
    let mut queue = std::collections::VecDeque::from([tree]);
    for _ in 0..position {
        let node = queue.pop_front()?;
        queue.extend(&mut node.parts);
    }
    queue.pop_front()
}

fn with_fewer_parts(node: &Choices) -> Vec<Choices> {
    let without = |index: usize| {
        let mut fewer = node.clone();
        fewer.parts.remove(index);
        fewer
    };
    let mut edits = Vec::new();
    if size(node).nonzero_numbers > 0 {
        edits.push(Choices::default());
    }
    // Only a list has no numbers of its own. Elsewhere a part may be an operand, which can replace the whole.
    if node.numbers.is_empty() {
        edits.extend((0..node.parts.len()).rev().map(without));
    } else {
        edits.extend(
            node.parts.iter().filter(|part| !part.numbers.is_empty() && size(part).nonzero_numbers > 0).cloned(),
        );
    }
    edits
}

fn with_smaller_numbers(node: &Choices) -> Vec<Choices> {
    let mut edits = Vec::new();
    let with = |index: usize, number: u32| {
        let mut edit = node.clone();
        edit.numbers[index] = number;
        edit
    };
    for (index, &number) in node.numbers.iter().enumerate() {
        if number > 0 {
            edits.push(with(index, 0));
        }
        if number > 1 {
            edits.push(with(index, number / 2));
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::choices::Source;

    #[test]
    fn a_list_shrinks_to_the_one_item_that_fails() {
        let make = |source: &mut Source| source.several(0..=30, |item| item.between(0..=99));
        let fails = |mut source: Source| make(&mut source).iter().any(|item| *item >= 50).then_some(source.drawn);
        let large =
            (0..).find_map(|seed| fails(Source::random(seed)).filter(|tree| size(tree).nonzero_numbers > 10)).unwrap();
        assert_eq!(large.to_string().parse(), Ok(large.clone()));
        let small = shrink(large, 1000, |choices| fails(Source::playing(choices)));
        assert!(matches!(make(&mut Source::playing(small))[..], [50..=99]));
    }
}
