//! A pool of reusable objects, such as scratch buffers or partial sums.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;

/// Attempts to take the lock before [`ObjectPool::with_nonblocking`] bypasses the pool.
const MAX_LOCK_ATTEMPTS: usize = 1000;

/// Each running task borrows one object, so the pool grows to the number of concurrent tasks.
pub struct ObjectPool<T>(Mutex<Vec<T>>);

impl<T> Default for ObjectPool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> ObjectPool<T> {
    fn lock(&self) -> MutexGuard<'_, Vec<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `work` with an object from the pool, or from `create` if the pool is empty.
    pub fn with<R>(&self, create: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let mut object = self.take().unwrap_or_else(create);
        let result = work(&mut object);
        self.put(object);
        result
    }

    /// Like [`Self::with`], for a pool that outlives a call. It never blocks, so a lock that another
    /// thread held during `fork` cannot deadlock the child. The object is dropped if `work` fails.
    #[inline(always)]
    pub fn with_nonblocking<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R>
    where
        T: Default,
    {
        let try_lock = || (0..MAX_LOCK_ATTEMPTS).find_map(|_| self.0.try_lock().ok());
        let mut object = try_lock().and_then(|mut objects| objects.pop()).unwrap_or_default();
        let result = work(&mut object)?;
        if let Some(mut objects) = try_lock() {
            objects.push(object);
        }
        Ok(result)
    }

    pub fn take(&self) -> Option<T> {
        self.lock().pop()
    }

    pub fn put(&self, object: T) {
        self.lock().push(object);
    }

    /// Returns the objects in an unspecified order.
    pub fn into_vec(self) -> Vec<T> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
