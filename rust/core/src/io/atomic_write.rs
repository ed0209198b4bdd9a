//! Atomic creation and replacement of files and directories. This is the only implementation;
//! Python uses it through `_core.StagedOutput`.
//!
//! The output is written under a temporary name, `.fastnlp-*`, in the directory of its target, and
//! is then renamed. It keeps the permissions of what it replaces. A symbolic link is followed.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::Compression;
use crate::{Error, Result};

const TEMP_PREFIX: &str = ".fastnlp-";

/// A file or a directory that is being written. [`Self::commit`] renames it to its target, and
/// dropping it without a commit deletes it.
pub struct StagedOutput {
    /// The path as the user gave it, for error messages.
    path: PathBuf,
    target: PathBuf,
    /// The permissions of the existing target, if there is one.
    replaced_permissions: Option<Permissions>,
    storage: TempStorage,
}

enum TempStorage {
    File(NamedTempFile),
    Directory(StagingDirectory),
}

/// A temporary directory that contains the output directory, and is deleted with all its contents
/// on drop. The writer can keep scratch files in it, beside the output.
struct StagingDirectory(PathBuf);

impl StagingDirectory {
    fn create(parent: &Path) -> io::Result<Self> {
        // Unlike `tempdir_in`, `make_in` keeps the error number of a failed system call.
        let mut builder = tempfile::Builder::new();
        builder.prefix(TEMP_PREFIX).disable_cleanup(true);
        let directory = Self(builder.make_in(parent, |path| fs::create_dir(path))?.path().into());
        fs::create_dir(directory.output_path())?;
        Ok(directory)
    }

    fn output_path(&self) -> PathBuf {
        self.0.join("output")
    }
}

impl Drop for StagingDirectory {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl StagedOutput {
    /// Creates an empty temporary file that will become `path`.
    pub fn create_file(path: &Path) -> Result<Self> {
        Self::create(path, |parent| {
            // Unlike `tempfile_in`, this gives the file the default permissions of a new file.
            let open = |path: &Path| File::options().write(true).create_new(true).open(path);
            let file = tempfile::Builder::new().prefix(TEMP_PREFIX).make_in(parent, open)?;
            Ok(TempStorage::File(file))
        })
    }

    /// Creates an empty temporary directory that will become `path`. The commit fails unless `path`
    /// is absent or an empty directory.
    pub fn create_directory(path: &Path) -> Result<Self> {
        Self::create(path, |parent| StagingDirectory::create(parent).map(TempStorage::Directory))
    }

    fn create(path: &Path, create_storage: fn(&Path) -> io::Result<TempStorage>) -> Result<Self> {
        let stage = || -> io::Result<Self> {
            let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            let output = Self {
                path: path.into(),
                replaced_permissions: fs::metadata(path).ok().map(|stat| stat.permissions()),
                storage: create_storage(target.parent().unwrap_or(&target))?,
                target,
            };
            // Other users get no more access to the partial output than to what it replaces. The
            // owner keeps full access until the commit.
            #[cfg(unix)]
            if let Some(permissions) = &output.replaced_permissions {
                use std::os::unix::fs::PermissionsExt;
                let permissions = Permissions::from_mode(permissions.mode() | 0o700);
                fs::set_permissions(output.temp_path(), permissions)?;
            }
            Ok(output)
        };
        stage().map_err(Error::io(path))
    }

    /// Returns the path to write to.
    pub fn temp_path(&self) -> PathBuf {
        match &self.storage {
            TempStorage::File(file) => file.path().into(),
            TempStorage::Directory(directory) => directory.output_path(),
        }
    }

    /// Renames the output to its target.
    pub fn commit(self) -> Result<()> {
        let Self { path, target, replaced_permissions, storage } = self;
        let rename = || match storage {
            TempStorage::File(file) => {
                if let Some(permissions) = replaced_permissions {
                    file.as_file().set_permissions(permissions)?;
                    // Without a sync, a power failure could replace a valid file with an empty one.
                    file.as_file().sync_data()?;
                }
                file.persist(target).map(drop).map_err(|failure| failure.error)
            }
            TempStorage::Directory(directory) => {
                // Moving a directory needs write permission on it, so permissions are set last.
                fs::rename(directory.output_path(), &target)?;
                replaced_permissions
                    .map_or(Ok(()), |permissions| fs::set_permissions(target, permissions))
            }
        };
        rename().map_err(Error::io(&path))
    }
}

/// The destination of an output file's contents. A write error names the file.
pub struct OutputStream<'a> {
    writer: &'a mut dyn Write,
    path: &'a Path,
}

impl OutputStream<'_> {
    /// Returns the same stream with a shorter lifetime.
    pub fn reborrow(&mut self) -> OutputStream<'_> {
        OutputStream { writer: self.writer, path: self.path }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).map_err(Error::io(self.path))
    }
}

/// Writes the file at `path` atomically. Standard output (`-`), a pipe or a device is written
/// directly instead.
pub fn write_atomically(
    path: &Path,
    write_contents: impl FnOnce(&mut OutputStream) -> Result<()>,
) -> Result<()> {
    write_boxed(path, Box::new(write_contents))
}

type WriteContents<'a> = Box<dyn FnOnce(&mut OutputStream) -> Result<()> + 'a>;

/// The body of [`write_atomically`], which is compiled once instead of once per caller.
fn write_boxed(path: &Path, write_contents: WriteContents) -> Result<()> {
    if path == Path::new("-") {
        let mut stdout = io::stdout().lock();
        write_contents(&mut OutputStream { writer: &mut stdout, path })?;
        return stdout.flush().map_err(Error::io(path));
    }
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        // A pipe or a device must not be replaced. For a directory, `create` fails.
        let mut file = File::create(path).map_err(Error::io(path))?;
        return write_contents(&mut OutputStream { writer: &mut file, path });
    }
    let mut output = StagedOutput::create_file(path)?;
    let TempStorage::File(file) = &mut output.storage else { unreachable!("it stages a file") };
    write_contents(&mut OutputStream { writer: file.as_file_mut(), path })?;
    output.commit()
}

/// Writes a small file atomically, with the compression that the extension of `path` selects.
pub fn write_bytes_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, |output| {
        output.write(&Compression::from_extension(path).compress(bytes.into()))
    })
}
