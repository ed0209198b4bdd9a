//! Rows of different lengths in one flat buffer.

#[derive(Clone, Debug, PartialEq)]
pub struct Ragged<T> {
    pub values: Vec<T>,
    /// Row `i` is `values[offsets[i]..offsets[i + 1]]`.
    pub offsets: Vec<usize>,
}

impl<T> Default for Ragged<T> {
    fn default() -> Self {
        Self { values: Vec::new(), offsets: vec![0] }
    }
}

impl<T> Ragged<T> {
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[T] {
        &self.values[self.offsets[index]..self.offsets[index + 1]]
    }

    pub fn rows(&self) -> impl Iterator<Item = &[T]> {
        self.offsets.windows(2).map(|bounds| &self.values[bounds[0]..bounds[1]])
    }

    /// Ends a row, which consists of the values pushed since the previous row ended.
    #[inline]
    pub fn end_row(&mut self) {
        self.offsets.push(self.values.len());
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.offsets.truncate(1);
    }
}

impl<'a, T: Copy> FromIterator<&'a [T]> for Ragged<T> {
    fn from_iter<I: IntoIterator<Item = &'a [T]>>(rows: I) -> Self {
        let mut ragged = Self::default();
        for row in rows {
            ragged.values.extend_from_slice(row);
            ragged.end_row();
        }
        ragged
    }
}

impl<T: bytemuck::Pod> Ragged<T> {
    pub fn append(&mut self, other: &Self) {
        self.offsets.extend(other.offsets[1..].iter().map(|end| self.values.len() + end));
        self.values.extend_from_slice(&other.values);
    }

    /// Groups `items` into `row_count` rows with a stable counting sort.
    #[inline]
    pub fn group(items: &[T], row_count: usize, get_row: impl Fn(&T) -> usize) -> Self {
        // `offsets[row + 1]` is the row's cursor while filling, and its end afterwards.
        let mut offsets = vec![0; row_count + 2];
        for item in items {
            offsets[get_row(item) + 2] += 1;
        }
        for row in 2..offsets.len() {
            offsets[row] += offsets[row - 1];
        }
        let mut values = bytemuck::zeroed_vec(items.len());
        for item in items {
            let cursor = &mut offsets[get_row(item) + 1];
            values[*cursor] = *item;
            *cursor += 1;
        }
        offsets.pop();
        Self { values, offsets }
    }
}
