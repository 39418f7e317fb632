//! What one user keeps on this machine.

use sealcask_activity::Activity;
use sealcask_manifests::{Name, Result};
use sealcask_options::LaunchOptions;
use sealcask_places::Places;
use sealcask_store::Store;
use sealcask_supervisor::Audit;
use sealcask_verifier::Policies;

use crate::approvals::Approvals;
use crate::names::Names;
use crate::own_seals::OwnSeals;
use crate::policy_watch::Snapshot;

/// Nothing is read until it is asked for, and then it is read afresh.
#[derive(Clone, Debug)]
pub struct Host {
    places: Places,
}

impl Host {
    pub fn of_this_user() -> Result<Self> {
        Places::from_env().map(|places| Self { places })
    }

    /// For a launch whose variables may be meant for its server alone.
    pub fn for_launch(options: &LaunchOptions) -> Result<Self> {
        Places::from_env_without(&options.env_only).map(|places| Self { places })
    }

    pub fn places(&self) -> &Places {
        &self.places
    }

    pub fn store(&self) -> Store {
        Store::new(&self.places)
    }

    pub fn names(&self) -> Names {
        Names::new(self)
    }

    pub fn own_seals(&self) -> OwnSeals {
        OwnSeals::new(&self.places)
    }

    /// The system's policy, the user's, and what the user sealed. One that is there and cannot be read is an error.
    pub fn policies(&self) -> Result<Policies> {
        Ok(Snapshot::take(self)?.policies())
    }

    /// Its records are copied to where the policies say, if those can be read.
    pub fn audit(&self) -> Audit {
        Audit::new(&self.places, self.policies().unwrap_or_default().audit_rules())
    }

    /// That of a name which is installed, or has run.
    pub fn activity(&self, name: &Name) -> Result<Activity> {
        let activity = Activity::of(&self.places, name);
        if activity.folder().exists() { Ok(activity) } else { self.names().require(name).map(|_| activity) }
    }

    /// Deletes what was approved and withheld for any bundle of `name`, and tells whether there was any.
    pub fn purge_approvals(&self, name: &Name) -> Result<bool> {
        Approvals::purge(&self.places, name)
    }
}
