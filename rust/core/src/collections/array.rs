//! Immutable arrays that are in memory or memory-mapped, and a writer that spills to disk.
#![allow(unsafe_code)]

use std::any::Any;
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::Pod;

use crate::{Error, Job, Parameter, Result, message};

/// A reference-counted immutable slice. Cloning and casting copy no elements.
#[derive(Clone)]
pub struct Array<T> {
    values: *const [T],
    owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: the values are never written, and `owner` keeps them alive.
unsafe impl<T: Sync> Send for Array<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Array<T> {}

struct MappedFile {
    bytes: memmap2::Mmap,
    file: File,
    path: PathBuf,
}

impl<T> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `values` points into the heap block or mapping that `owner` holds.
        unsafe { &*self.values }
    }
}

impl<T: Send + Sync + 'static> From<Vec<T>> for Array<T> {
    fn from(mut values: Vec<T>) -> Self {
        values.shrink_to_fit();
        let owner = Arc::new(values);
        Self { values: owner.as_slice(), owner }
    }
}

impl Array<u8> {
    /// Copies `bytes` to a buffer that is aligned for 64-bit values.
    pub fn copy_aligned(bytes: &[u8]) -> Self {
        let words = Array::from(bytemuck::pod_collect_to_vec::<u8, u64>(bytes));
        words.bytes().view(0..bytes.len()).expect("the words cover the bytes")
    }

    /// Memory-maps `file`. `path` is for error messages.
    pub fn map(file: File, path: &Path) -> Result<Self> {
        // SAFETY: this crate never modifies a file that may be mapped: models are replaced by
        // renaming, and spill files have no name. The docs tell users not to overwrite a model
        // that is in use.
        let bytes = unsafe { memmap2::Mmap::map(&file) }.map_err(Error::io(path))?;
        // If the file system supports huge pages, random lookups have far fewer TLB misses.
        #[cfg(target_os = "linux")]
        let _ = bytes.advise(memmap2::Advice::HugePage);
        let owner = Arc::new(MappedFile { bytes, file, path: path.into() });
        Ok(Self { values: &raw const *owner.bytes, owner })
    }
}

impl<T: Pod> Array<T> {
    /// Reinterprets `range` as an array of `U`. Returns `None` if it is out of bounds or misaligned.
    pub fn view<U: Pod>(&self, range: Range<usize>) -> Option<Array<U>> {
        let values: &[U] = match self.get(range)? {
            [] => &[],
            values => bytemuck::try_cast_slice(values).ok()?,
        };
        Some(Array { values, owner: self.owner.clone() })
    }

    pub fn bytes(&self) -> Array<u8> {
        Array { values: bytemuck::cast_slice::<T, u8>(self), owner: self.owner.clone() }
    }

    /// Returns the size of the array on the heap, which is 0 for a memory-mapped file.
    pub fn resident_bytes(&self) -> usize {
        if self.owner.is::<MappedFile>() { 0 } else { size_of_val(&**self) }
    }

    /// Returns `range` without faulting in mapped pages: a file's range is read into a buffer. This
    /// keeps a sequential pass within its memory budget.
    pub fn read(&self, range: Range<usize>) -> Result<Cow<'_, [T]>> {
        let values = &self[range];
        #[cfg(unix)]
        if let Some(mapping) =
            self.owner.downcast_ref::<MappedFile>().filter(|_| !values.is_empty())
        {
            use std::os::unix::fs::FileExt;
            let offset = values.as_ptr().addr() - mapping.bytes.as_ptr().addr();
            let mut copy = bytemuck::zeroed_vec(values.len());
            let result =
                mapping.file.read_exact_at(bytemuck::cast_slice_mut(&mut copy), offset as u64);
            return result.map(|()| Cow::Owned(copy)).map_err(Error::io(&mapping.path));
        }
        Ok(Cow::Borrowed(values))
    }
}

/// Builds an [`Array`] by appending. Above a size limit it spills to an unnamed temporary file,
/// which the operating system removes even if the process is killed.
pub struct ArrayWriter<T> {
    /// The values that are not in the file. Callers may push to it and then call
    /// [`Self::spill_if_full`].
    pub buffer: Vec<T>,
    max_buffer_length: usize,
    spilled_length: usize,
    file: Option<File>,
    temp_dir: PathBuf,
}

/// The size of a writer's buffer once it has spilled.
const SPILL_BUFFER_BYTES: usize = 128 << 10;

impl<T: Pod + Send + Sync> ArrayWriter<T> {
    /// Creates a writer that keeps up to `memory_bytes` in memory.
    pub fn new(job: &Job, memory_bytes: usize) -> Self {
        let max_buffer_length = memory_bytes.max(SPILL_BUFFER_BYTES) / size_of::<T>();
        Self {
            buffer: Vec::new(),
            max_buffer_length,
            spilled_length: 0,
            file: None,
            temp_dir: job.temp_dir(),
        }
    }

    /// Returns the number of values that have been appended.
    #[inline]
    pub fn position(&self) -> usize {
        self.spilled_length + self.buffer.len()
    }

    pub fn extend(&mut self, values: &[T]) -> Result<()> {
        self.buffer.extend_from_slice(values);
        self.spill_if_full()
    }

    #[inline]
    pub fn spill_if_full(&mut self) -> Result<()> {
        if self.buffer.len() > self.max_buffer_length { self.spill() } else { Ok(()) }
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let mut write_buffer = || -> io::Result<()> {
            let file = match &mut self.file {
                Some(file) => file,
                None => self.file.insert(tempfile::tempfile_in(&self.temp_dir)?),
            };
            file.write_all(bytemuck::cast_slice(&self.buffer))
        };
        write_buffer().map_err(|source| {
            let advice = message![
                "; data over the memory budget is spilled to this directory: free disk space, set ",
                Parameter::new("temp_dir"),
                ", or raise ",
                Parameter::new("memory"),
            ];
            Error::Io { path: self.temp_dir.clone(), source, advice: advice.into() }
        })?;
        self.spilled_length += self.buffer.len();
        self.max_buffer_length = SPILL_BUFFER_BYTES / size_of::<T>();
        self.buffer.clear();
        self.buffer.shrink_to(8 * self.max_buffer_length);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Array<T>> {
        if self.file.is_some() {
            self.spill()?;
        }
        let Some(file) = self.file else { return Ok(self.buffer.into()) };
        let bytes = Array::map(file, &self.temp_dir)?;
        Ok(bytes.view(0..bytes.len()).expect("a mapping is aligned and holds complete values"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spilled_array_holds_the_same_values() {
        let values: Vec<u32> = (0..200_000).collect();
        for memory in [0, usize::MAX] {
            let mut writer = ArrayWriter::new(&Job::default(), memory);
            values.chunks(999).for_each(|chunk| writer.extend(chunk).unwrap());
            let array = writer.finish().unwrap();
            assert_eq!(array.resident_bytes() == 0, memory == 0);
            assert_eq!(*array, *values);
            assert_eq!(*array.read(70_000..70_003).unwrap(), [70_000, 70_001, 70_002]);
        }
    }
}
