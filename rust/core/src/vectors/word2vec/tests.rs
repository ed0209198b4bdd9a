//! Checks that plans meet the safety contract of `SharedWeights::view`.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;

use super::options::{Architecture, Loss, TrainingOptions, Word2VecOptions};
use super::plan::Plan;
use super::planner::{MAX_PARTITIONS, OutputLayer, Planner};
use super::weights::{SCRATCH_ROWS, WeightLayout};
use crate::runtime::chunk_ranges;
use crate::text::{Batch, Chunk, Source};
use crate::vectors::corpus::{ContextOptions, PackedCorpus};
use crate::{Job, Result};

struct SingleBatchSource(Option<Batch>);

impl Source for SingleBatchSource {
    fn next_chunk(&mut self, _: usize) -> Result<Option<Chunk>> {
        Ok(self.0.take().map(Chunk::from))
    }
}

fn make_corpus(records: &[Vec<u32>], context: &ContextOptions) -> PackedCorpus {
    let mut batch = Batch::default();
    // The first record guarantees two words, at any `min_count` of these tests.
    batch.push_text("0 1 0 1").unwrap();
    for record in records {
        batch.push_text(&record.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")).unwrap();
    }
    let preprocessor = serde_json::json!({ "tokenizer": "whitespace", "lowercase": false });
    let preprocessor = serde_json::from_value(preprocessor).unwrap();
    let mut source = SingleBatchSource(Some(batch));
    PackedCorpus::read(&mut source, &preprocessor, context, None, &Job::default()).unwrap()
}

fn make_options(
    context: &ContextOptions,
    architecture: Architecture,
    loss: Loss,
    negative_count: usize,
    partition_count: usize,
) -> Word2VecOptions {
    let training = TrainingOptions {
        architecture,
        loss,
        dim: 1,
        negative_count,
        noise_exponent: 0.75,
        epochs: 1,
        learning_rate: 1.0,
        min_learning_rate: 0.0,
        partition_count,
    };
    Word2VecOptions { context: context.clone(), training }
}

/// For each row of the weights, a bit for each partition that reads or writes it in one phase.
struct PhaseAccesses {
    readers: Vec<u64>,
    writers: Vec<u64>,
}

impl PhaseAccesses {
    /// Starts with each partition writing its scratch rows. Recording an access to a row outside
    /// the weights panics.
    fn new(layout: WeightLayout) -> Self {
        let mut accesses =
            Self { readers: vec![0; layout.row_count()], writers: vec![0; layout.row_count()] };
        for partition in 0..layout.partition_count {
            for offset in 0..SCRATCH_ROWS {
                accesses
                    .record_write((layout.first_scratch_row(partition) + offset) as u32, partition);
            }
        }
        accesses
    }

    fn record_read(&mut self, row: u32, partition: usize) {
        self.readers[row as usize] |= 1 << partition;
    }

    fn record_write(&mut self, row: u32, partition: usize) {
        self.writers[row as usize] |= 1 << partition;
    }

    fn assert_no_data_race(&self) {
        for (row, (&readers, &writers)) in self.readers.iter().zip(&self.writers).enumerate() {
            assert!(
                writers == 0 || (readers | writers).is_power_of_two(),
                "row {row} is written by partitions {writers:#b} and read by {readers:#b}"
            );
        }
    }
}

/// Checks both phases of `round`, and that each copy is initialized and then merged exactly once.
fn check_round(plan: &Plan, round: usize, layout: WeightLayout, loss: Loss) {
    let mut sgd_phase = PhaseAccesses::new(layout);
    let mut copy_sources = BTreeMap::new();
    for index in 0..layout.partition_count {
        let partition = plan.partition(round, index);
        let mut private_rows = BTreeSet::new();
        for copy in &plan.copies[partition.copies.clone()] {
            sgd_phase.record_read(copy.source, index);
            sgd_phase.record_write(copy.destination, index);
            assert!(copy.destination as usize >= layout.first_copy_row());
            assert_eq!(copy_sources.insert(copy.destination, copy.source), None);
            private_rows.insert(copy.destination);
        }
        for step in &plan.steps[partition.steps.clone()] {
            let inputs = step.window.start..step.window.end;
            let positive = (loss != Loss::Hierarchical).then_some(step.positive);
            for plan_index in inputs.chain(positive).chain(step.outputs_start..step.outputs_end) {
                let row = plan.rows[plan_index as usize];
                sgd_phase.record_write(row, index);
                let is_model_row = (row as usize) < 2 * layout.word_count;
                assert!(
                    is_model_row || private_rows.contains(&row),
                    "row {row} is not initialized"
                );
            }
        }
    }
    sgd_phase.assert_no_data_race();

    let mut merge_phase = PhaseAccesses::new(layout);
    for index in 0..layout.partition_count {
        for merge in plan.merges(round, index) {
            merge_phase.record_write(merge.row, index);
            for copy in merge.first_copy..merge.first_copy + merge.copy_count {
                merge_phase.record_read(copy, index);
                assert_eq!(copy_sources.remove(&copy), Some(merge.row));
            }
        }
    }
    merge_phase.assert_no_data_race();
    assert!(copy_sources.is_empty(), "copies are never merged: {copy_sources:?}");
}

/// Plans `corpus` in `block_count` blocks, reusing the buffers as training does, and checks every
/// round. Returns the plan of the last block.
fn check_plans(corpus: &PackedCorpus, options: &Word2VecOptions, block_count: usize) -> Plan {
    let output_layer = OutputLayer::new(&options.training, &corpus.word_counts);
    let planner = Planner::new(corpus, options, output_layer);
    let mut buffers = planner.create_buffers();
    let mut plan = Plan::default();
    for units in chunk_ranges(0..corpus.unit_count(), corpus.unit_count().div_ceil(block_count)) {
        planner.plan_block(0, units, &mut buffers, &mut plan).unwrap();
        for round in 0..plan.round_count() {
            check_round(&plan, round, planner.layout, options.training.loss);
        }
    }
    plan
}

/// Frequent words are contended, and rare words are updated in place.
fn generate_records() -> impl Strategy<Value = Vec<Vec<u32>>> {
    (2..400u32).prop_flat_map(|word_count| {
        let word = prop_oneof![0..word_count.min(4), 0..word_count];
        vec(vec(word, 0..40), 0..40)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded_cases() })]

    #[test]
    fn no_partition_accesses_a_row_that_another_writes(
        records in generate_records(),
        window in prop_oneof![Just(None), (1..8usize).prop_map(Some), Just(Some(300))],
        dynamic_window: bool,
        sample in prop_oneof![Just(0.0), Just(0.01)],
        min_count in 1..=2u64,
        seed: u64,
        negative_count in 1..20usize,
        block_count in 1..4usize,
    ) {
        let context = ContextOptions { window, dynamic_window, sample, min_count, seed };
        let corpus = make_corpus(&records, &context);
        for architecture in [Architecture::Skipgram, Architecture::Cbow] {
            for loss in [Loss::Negative, Loss::Hierarchical, Loss::Softmax] {
                for partition_count in 1..=MAX_PARTITIONS {
                    let options =
                        make_options(&context, architecture, loss, negative_count, partition_count);
                    check_plans(&corpus, &options, block_count);
                }
            }
        }
    }
}

/// The random corpora are too short to fill several rounds of many partitions.
#[test]
fn full_rounds_have_both_copies_and_in_place_updates_without_races() {
    let records: Vec<Vec<u32>> = (0..1000)
        .map(|line| (0..line % 37).map(|index| line * index % (index * 90 + 2)).collect())
        .collect();
    let context = ContextOptions {
        window: Some(5),
        dynamic_window: true,
        sample: 0.0,
        min_count: 1,
        seed: 0,
    };
    let corpus = make_corpus(&records, &context);
    for architecture in [Architecture::Skipgram, Architecture::Cbow] {
        for loss in [Loss::Negative, Loss::Hierarchical] {
            for partition_count in 2..=MAX_PARTITIONS {
                let options = make_options(&context, architecture, loss, 7, partition_count);
                let plan = check_plans(&corpus, &options, 1);
                assert!(plan.round_count() > 2 && !plan.copies.is_empty());
                assert!(plan.rows.iter().any(|&row| (row as usize) < corpus.word_counts.len()));
            }
        }
    }
}

#[test]
#[should_panic(expected = "invalid partition count")]
fn planner_rejects_more_partitions_than_it_can_track() {
    let context = ContextOptions {
        window: Some(1),
        dynamic_window: false,
        sample: 0.0,
        min_count: 1,
        seed: 0,
    };
    let options = make_options(&context, Architecture::Cbow, Loss::Softmax, 1, MAX_PARTITIONS + 1);
    check_plans(&make_corpus(&[], &context), &options, 1);
}
