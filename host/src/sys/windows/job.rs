//! Job objects. A process in a job passes that on to all that it starts, so a job is a whole tree of processes.

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, QueryFullProcessImageNameW,
};

use super::calls::{checked, owned};
use super::processes::KILLED;

/// A process must be in its job before it runs. With a hidden console of its own, it cannot disturb ours.
pub(super) const START_FLAGS: u32 = CREATE_SUSPENDED | CREATE_NO_WINDOW;
const MOST_LISTED: usize = 1024;
const LONGEST_PATH: usize = 32_768;

// Tokio does not give a child's first thread, which is all that the documented call could resume.
#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

pub struct Job(OwnedHandle);

/// What becomes of a job's processes when it is dropped, or when we are killed.
pub enum Fate {
    AllEnd,
    /// Only the process that was added ends, and not those that it has started.
    FirstEnds,
    AllGoOn,
}

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for its ids.
#[repr(C)]
struct ProcessList {
    assigned: u32,
    listed: u32,
    ids: [usize; MOST_LISTED],
}

impl Job {
    pub fn new(fate: Fate) -> io::Result<Job> {
        // SAFETY: it needs neither attributes nor a name, and the handle is new.
        let job = Job(unsafe { owned(CreateJobObjectW(null(), null())) }?);
        job.set_fate(fate)?;
        Ok(job)
    }

    pub fn set_fate(&self, fate: Fate) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = match fate {
            Fate::AllEnd => JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
            Fate::FirstEnds => JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK,
            Fate::AllGoOn => 0,
        };
        let class = JobObjectExtendedLimitInformation;
        let size = size_of_val(&limits) as u32;
        // SAFETY: the structure is the one of its class.
        checked(unsafe { SetInformationJobObject(self.0.as_raw_handle(), class, (&raw const limits).cast(), size) })
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let mut child = command.creation_flags(START_FLAGS).spawn()?;
        self.add_and_resume(child.as_handle()).inspect_err(|_| drop(child.kill()))?;
        Ok(child)
    }

    pub(super) fn add_and_resume(&self, process: BorrowedHandle) -> io::Result<()> {
        // SAFETY: both handles are open.
        let status = unsafe {
            checked(AssignProcessToJobObject(self.0.as_raw_handle(), process.as_raw_handle()))?;
            NtResumeProcess(process.as_raw_handle())
        };
        if status < 0 { Err(io::ErrorKind::PermissionDenied.into()) } else { Ok(()) }
    }

    pub fn kill(&self) -> io::Result<()> {
        // SAFETY: the handle is open.
        checked(unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED as u32) })
    }

    /// The program of each process that is still running.
    pub fn programs(&self) -> Vec<PathBuf> {
        let mut list = ProcessList { assigned: 0, listed: 0, ids: [0; MOST_LISTED] };
        let class = JobObjectBasicProcessIdList;
        let size = size_of_val(&list) as u32;
        // SAFETY: the structure has the layout of its class. If it is too short, it is filled as far as it goes.
        unsafe { QueryInformationJobObject(self.0.as_raw_handle(), class, (&raw mut list).cast(), size, null_mut()) };
        let ids = list.ids.iter().take(list.listed as usize);
        let programs = ids.filter_map(|id| program_of(*id as u32).ok());
        // The hidden console has a process too, which lingers for a moment after the last that uses it.
        programs
            .filter(|program| !program.file_name().is_some_and(|name| name.eq_ignore_ascii_case("conhost.exe")))
            .collect()
    }
}

fn program_of(id: u32) -> io::Result<PathBuf> {
    let mut name = vec![0; LONGEST_PATH];
    let mut length = name.len() as u32;
    // SAFETY: the handle is new, and the length is the buffer's.
    unsafe {
        let process = owned(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, id))?;
        checked(QueryFullProcessImageNameW(process.as_raw_handle(), 0, name.as_mut_ptr(), &mut length))?;
    }
    Ok(OsString::from_wide(&name[..length as usize]).into())
}
