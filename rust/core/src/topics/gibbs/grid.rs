//! Distributes the tokens of a corpus over a grid of cells, and assigns their initial topics.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Mutex;

use rand::RngExt;

use crate::collections::{Ragged, SparseView, sort_cancellable};
use crate::math::sampling::SeededRng;
use crate::runtime::map_ordered;
use crate::{Job, Result};

#[derive(Clone, Copy)]
pub struct GibbsCorpus<'a> {
    /// A document-by-word matrix of integers.
    pub counts: SparseView<'a>,
    /// At least one author for each document. Ids start at 0 and have no gaps.
    pub authors: Option<&'a Ragged<u32>>,
}

/// `owner` and `word` are rows within their groups.
#[derive(Clone, Copy)]
pub struct Token {
    pub owner: u32,
    pub word: u32,
    pub topic: u32,
}

/// The order of the tokens within a cell.
#[derive(Clone, Copy, PartialEq)]
pub enum TokenOrder {
    ByDocument,
    ByWord,
}

#[derive(Clone, Copy, Default)]
pub struct GroupLocation {
    group: u32,
    row: u32,
}

/// A partition of the owners or of the words into groups with similar numbers of tokens.
pub struct Grouping {
    /// Indexed by the id of the owner or word.
    pub locations: Vec<GroupLocation>,
    /// For each group and row, the id.
    pub members: Vec<Vec<u32>>,
    /// For each group and row, the number of tokens.
    pub row_totals: Vec<Vec<u32>>,
}

impl Grouping {
    /// Assigns each id, by descending token count, to the group with the fewest tokens so far.
    fn new(token_counts: &[u32], group_count: usize, job: &Job) -> Result<Self> {
        let mut ids: Vec<u32> = (0..token_counts.len() as u32).collect();
        sort_cancellable(job, &mut ids, |&id| (Reverse(token_counts[id as usize]), id))?;
        let mut loads: BinaryHeap<_> =
            (0..group_count as u32).map(|group| Reverse((0u32, group))).collect();
        let mut locations = vec![GroupLocation::default(); token_counts.len()];
        for id in ids {
            let mut least_loaded = loads.peek_mut().expect("there is at least one group");
            let Reverse((load, group)) = &mut *least_loaded;
            *load += token_counts[id as usize];
            locations[id as usize].group = *group;
        }
        let mut members = vec![Vec::new(); group_count];
        for (id, GroupLocation { group, row }) in (0..).zip(&mut locations) {
            *row = members[*group as usize].len() as u32;
            members[*group as usize].push(id);
        }
        let get_totals = |ids: &Vec<u32>| ids.iter().map(|&id| token_counts[id as usize]).collect();
        Ok(Self { locations, row_totals: members.iter().map(get_totals).collect(), members })
    }
}

pub struct TokenGrid {
    pub owners: Grouping,
    pub words: Grouping,
    /// Indexed by `owner_group * group_count + word_group`.
    pub cells: Vec<Mutex<Vec<Token>>>,
}

impl TokenGrid {
    /// Each token starts with a random topic and a random author of its document. In the order
    /// `ByWord`, a word's tokens in one document get the same topic, which keeps sparse rows short.
    pub fn new(
        GibbsCorpus { counts, authors }: GibbsCorpus,
        group_count: usize,
        topic_count: usize,
        order: TokenOrder,
        mut rng: SeededRng,
        job: &Job,
    ) -> Result<Self> {
        let get_first_owner =
            |row: usize| authors.map_or(row, |authors| authors.row(row)[0] as usize);
        let max_author = authors.and_then(|authors| authors.values.iter().max());
        let owner_count = max_author.map_or(counts.row_count(), |&author| author as usize + 1);
        let mut owner_totals = vec![0; owner_count];
        let mut word_totals = vec![0; counts.column_count];
        for row in 0..counts.row_count() {
            let (words, word_counts) = counts.row(row);
            for (&word, &count) in words.iter().zip(word_counts) {
                word_totals[word as usize] += count as u32;
                owner_totals[get_first_owner(row)] += count as u32;
            }
        }
        let owners = Grouping::new(&owner_totals, group_count, job)?;
        let words = Grouping::new(&word_totals, group_count, job)?;
        let cell_count = group_count * group_count;
        let capacity = owner_totals.iter().sum::<u32>() as usize / cell_count * 9 / 8;
        let mut cells: Vec<_> = (0..cell_count).map(|_| Vec::with_capacity(capacity)).collect();
        for row in 0..counts.row_count() {
            if row.is_multiple_of(64) {
                job.check_cancelled()?;
            }
            let (word_ids, word_counts) = counts.row(row);
            let coauthors = authors.map(|authors| authors.row(row)).filter(|ids| ids.len() > 1);
            let owner = owners.locations[get_first_owner(row)];
            for (&word_id, &count) in word_ids.iter().zip(word_counts) {
                let common_topic = rng.random_range(..topic_count as u32);
                let word = words.locations[word_id as usize];
                let cell = &mut cells[owner.group as usize * group_count + word.group as usize];
                cell.extend((0..count as u32).map(|_| Token {
                    owner: coauthors.map_or(owner.row, |ids| ids[rng.random_range(..ids.len())]),
                    word: word.row,
                    topic: match order {
                        TokenOrder::ByWord => common_topic,
                        TokenOrder::ByDocument => rng.random_range(..topic_count as u32),
                    },
                }));
            }
        }
        let cells = map_ordered(job, cells, |mut cell| {
            if order == TokenOrder::ByWord {
                cell.sort_by_key(|token| token.word);
            }
            Ok(Mutex::new(cell))
        })?;
        Ok(Self { owners, words, cells })
    }

    pub fn group_count(&self) -> usize {
        self.words.members.len()
    }
}
