//! The Huffman tree of the hierarchical softmax, built exactly as fastText builds it.
//!
//! For `n` labels, nodes `0..n` are the leaves. Inner node `i`, in order of creation, is node
//! `n + i` and uses row `i` of the output matrix.

/// The sigmoid of an inner node is the probability of its `right` child.
pub struct InnerNode {
    pub left: usize,
    pub right: usize,
}

/// One logistic decision of the output layer.
#[derive(Clone, Copy)]
pub struct Decision {
    /// A row of the output matrix.
    pub row: usize,
    /// Whether the target is 1. In a tree, whether the path goes to the right child.
    pub is_positive: bool,
}

/// Returns the inner nodes. `counts` are the label counts, in descending order. On a tie, an inner
/// node is merged before a leaf.
pub fn build_tree(counts: &[u64]) -> Vec<InnerNode> {
    let mut weights = counts.to_vec();
    let mut nodes = Vec::new();
    let mut remaining_leaves = counts.len();
    let mut next_inner_node = counts.len();
    for _ in 1..counts.len() {
        let mut pop_min_node = || {
            let inner_weight = weights.get(next_inner_node);
            if remaining_leaves > 0
                && inner_weight.is_none_or(|&weight| weights[remaining_leaves - 1] < weight)
            {
                remaining_leaves -= 1;
                remaining_leaves
            } else {
                next_inner_node += 1;
                next_inner_node - 1
            }
        };
        let node = InnerNode { left: pop_min_node(), right: pop_min_node() };
        weights.push(weights[node.left].saturating_add(weights[node.right]));
        nodes.push(node);
    }
    nodes
}

/// Returns, for each label, the decisions on the path from the root.
pub fn compute_paths(tree: &[InnerNode]) -> Vec<Vec<Decision>> {
    let label_count = tree.len() + 1;
    let mut paths = vec![Vec::new(); label_count + tree.len()];
    for (row, node) in tree.iter().enumerate().rev() {
        let prefix = std::mem::take(&mut paths[label_count + row]);
        for (child, is_positive) in [(node.left, false), (node.right, true)] {
            paths[child] = [&prefix[..], &[Decision { row, is_positive }]].concat();
        }
    }
    paths.truncate(label_count);
    paths
}
