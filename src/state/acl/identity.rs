//! Whose a connection is.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use parking_lot::RwLock;

use super::{DEFAULT_USER, Need, Permission, User, Users};
use crate::state::{Name, Scope};

/// How much checking a connection's commands need.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Unrestricted,
    Restricted,
    /// It must authenticate first.
    Stranger,
}

#[derive(Clone)]
pub struct Login {
    pub(super) user: Arc<User>,
    /// By a password or a certificate, or by connecting while none was needed.
    pub(super) is_authenticated: bool,
}

pub struct Identity {
    login: RwLock<Login>,
    standing: AtomicU8,
}

/// It may do nothing.
impl Default for Identity {
    fn default() -> Self {
        let login = Login { user: User::powerless_default().into(), is_authenticated: false };
        Self { login: login.into(), standing: AtomicU8::new(Standing::Stranger as u8) }
    }
}

impl Identity {
    /// For the server's own commands.
    pub fn unrestricted() -> Self {
        Self { standing: AtomicU8::new(Standing::Unrestricted as u8), ..Self::default() }
    }

    #[inline]
    pub fn is(&self, standing: Standing) -> bool {
        self.standing.load(Ordering::Acquire) == standing as u8
    }

    pub fn with_user<T>(&self, read: impl FnOnce(&User) -> T) -> T {
        read(&self.login.read().user)
    }

    pub fn name(&self) -> Name {
        self.with_user(|user| user.name.clone())
    }

    pub fn login(&self) -> Login {
        self.login.read().clone()
    }

    pub fn may_read(&self, key: &[u8]) -> bool {
        self.may_reach(key, Need::Key(Permission::READ))
    }

    pub fn may_hear(&self, scope: Scope, name: &[u8]) -> bool {
        self.may_reach(name, if scope == Scope::Pattern { Need::Pattern } else { Need::Channel })
    }

    fn may_reach(&self, name: &[u8], need: Need) -> bool {
        self.is(Standing::Unrestricted)
            || self.with_user(|user| user.selectors().any(|it| it.reaches(name, need)))
    }

    pub(super) fn set(&self, new: Login, users: &Users) {
        let mut login = self.login.write();
        *login = new;
        self.follow(&mut login, users);
    }

    pub(super) fn renew(&self, users: &Users) {
        self.follow(&mut self.login.write(), users);
    }

    fn follow(&self, login: &mut Login, users: &Users) {
        login.user = match users.get(&login.user.name) {
            Some(user) if user.serial == login.user.serial => user.clone(),
            _ => login.user.deleted().into(),
        };
        let is_open = users.get(DEFAULT_USER).is_some_and(|user| user.is_open());
        let standing = if !login.is_authenticated && !is_open {
            Standing::Stranger
        } else if login.user.selectors().any(|selector| selector.allows_everything()) {
            Standing::Unrestricted
        } else {
            Standing::Restricted
        };
        self.standing.store(standing as u8, Ordering::Release);
    }
}
