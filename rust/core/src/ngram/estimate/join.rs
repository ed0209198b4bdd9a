//! An external-memory join: random lookups into a table that may not fit in memory.
//!
//! Each block makes queries, the table resolves them, and the block receives the results in the
//! order of its queries. If the table fits in memory, that is one pass. Otherwise the queries are
//! grouped by partition of the table into a file, the partitions are loaded one at a time to
//! resolve them, and the blocks then collect their results. The cost is linear at any memory
//! budget.

use std::ops::Range;

use bytemuck::Pod;

use crate::collections::{ArrayWriter, Ragged};
use crate::runtime::for_each_ordered;
use crate::{Job, Result};

pub trait PartitionedTable: Sync {
    /// A query. Its result overwrites it.
    type Item: Pod + Send + Sync;

    /// Returns the row of the table that `query` refers to.
    fn get_query_row(query: &Self::Item) -> usize;
    /// Loads the rows of `partition` into memory.
    fn load_partition(&mut self, partition: Range<usize>) -> Result<()>;
    /// Replaces each of `items`, which refer to the loaded partition, with its result.
    fn resolve_queries(&self, items: &mut [Self::Item]);
    fn unload_partition(&mut self) -> Result<()>;
}

/// Calls `process_results` for each of `blocks` with the results of its `make_queries`, and passes
/// the outputs to `sink` in order. `partitions` are consecutive and cover `table`. `make_queries`
/// may be called twice for a block.
pub fn join_blocks<T: PartitionedTable, B: Sync, R: Send>(
    job: &Job,
    table: &mut T,
    partitions: &[Range<usize>],
    blocks: &[B],
    make_queries: impl Fn(&B) -> Result<Vec<T::Item>> + Sync,
    process_results: impl Fn(&B, Vec<T::Item>) -> Result<R> + Sync,
    sink: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    if let [partition] = partitions {
        table.load_partition(partition.clone())?;
        let process_block = |block| {
            let mut items = make_queries(block)?;
            table.resolve_queries(&mut items);
            process_results(block, items)
        };
        for_each_ordered(job, blocks.iter().map(Ok), process_block, sink)?;
        return table.unload_partition();
    }

    let find_partition = |query: &T::Item| {
        partitions[1..].partition_point(|partition| partition.start <= T::get_query_row(query))
    };
    // Queries are stored by block and then by partition.
    let mut queries = ArrayWriter::new(job, 0);
    let mut query_offsets = vec![0];
    let group_queries =
        |block| Ok(Ragged::group(&make_queries(block)?, partitions.len(), find_partition));
    for_each_ordered(job, blocks.iter().map(Ok), group_queries, |grouped| {
        query_offsets.extend(grouped.offsets[1..].iter().map(|end| queries.position() + end));
        queries.extend(&grouped.values)
    })?;
    let queries = queries.finish()?;

    // Results are stored by partition and then by block.
    let mut results = ArrayWriter::new(job, 0);
    let mut result_offsets = vec![0];
    for (partition_index, partition) in partitions.iter().enumerate() {
        table.load_partition(partition.clone())?;
        let resolve_block = |block_index: usize| {
            let index = block_index * partitions.len() + partition_index;
            let range = query_offsets[index]..query_offsets[index + 1];
            let mut items = queries.read(range)?.into_owned();
            table.resolve_queries(&mut items);
            Ok(items)
        };
        for_each_ordered(job, (0..blocks.len()).map(Ok), resolve_block, |items| {
            result_offsets.push(results.position() + items.len());
            results.extend(&items)
        })?;
        table.unload_partition()?;
    }
    drop(queries);
    let results = results.finish()?;

    let collect_results = |(block_index, block): (usize, &B)| {
        let read_results = |partition_index: usize| {
            let index = partition_index * blocks.len() + block_index;
            let range = result_offsets[index]..result_offsets[index + 1];
            Ok(results.read(range)?.into_owned().into_iter())
        };
        let mut by_partition =
            (0..partitions.len()).map(read_results).collect::<Result<Vec<_>>>()?;
        let next_result = |query| by_partition[find_partition(query)].next();
        let queries = make_queries(block)?;
        process_results(block, queries.iter().filter_map(next_result).collect())
    };
    for_each_ordered(job, blocks.iter().enumerate().map(Ok), collect_results, sink)
}
