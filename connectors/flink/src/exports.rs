//! The methods of `Native.java`, which documents them. None unwinds into the JVM.

#![expect(unsafe_code, reason = "the JVM finds these by name, and shares a buffer by address")]

use std::path::PathBuf;

use jni::JNIEnv;
use jni::objects::{JByteArray, JClass, JDoubleArray, JString};
use jni::sys::{jboolean, jint, jlong};
use slackwater_state::raw::Layout;
use slackwater_state::{KeyGroups, Monitor, Stats};

use crate::cut::{Cut, View};
use crate::fault::{Fault, Result, catching};
use crate::handles::{self, Handle};
use crate::opening::Sources;
use crate::request::{array_len, malformed};
use crate::session::Session;
use crate::{metrics, opening};

const EXCEPTION: &str = "io/slackwater/flink/SlackwaterException";
const NO_ANSWER: jint = -1;

/// Defines native methods. A fault or a panic in a body is thrown as an exception.
macro_rules! exports {
    ($(
        fn $name:ident($env:ident $(, $argument:ident: $type:ty)*) -> $output:ty $body:block
    )*) => {$(
        #[unsafe(export_name =
            concat!("Java_io_slackwater_flink_bridge_Native_", stringify!($name)))]
        #[allow(non_snake_case, reason = "it has the name of the Java method")]
        extern "system" fn $name<'j>(
            mut $env: JNIEnv<'j>,
            _: JClass<'j>,
            $($argument: $type),*
        ) -> $output {
            catching(|| $body).unwrap_or_else(|fault| {
                throw(&mut $env, &fault);
                Default::default()
            })
        }
    )*};
}

exports! {
    fn createPool(env, memory: jlong, threads: jint) -> Handle {
        handles::insert(opening::resources(narrow(memory)?, narrow(threads)?)?)
    }

    fn open(
        env,
        pool: Handle,
        dir: JString<'j>,
        sources: JString<'j>,
        checkpoints: jint,
        verifies: jboolean,
        group_count: jint,
        first_group: jint,
        end_group: jint,
        maps_files: jboolean
    ) -> Handle {
        let owned = narrow(first_group)?..narrow(end_group)?;
        let groups = KeyGroups::new(narrow(group_count)?)?.only(owned)?;
        let options = opening::options(&handles::shared(pool)?, maps_files != 0);
        let dir = PathBuf::from(text(&mut env, &dir)?);
        let sources = Sources {
            dir: text(&mut env, &sources)?.into(),
            count: narrow(checkpoints)?,
            are_suspect: verifies != 0,
        };
        handles::insert(Session::new(opening::open(options, groups, &dir, &sources)?))
    }

    fn declare(env, session: Handle, name: JString<'j>, layout: jint) -> jint {
        let layouts = [Layout::Values, Layout::Lists, Layout::Maps, Layout::Queue];
        let layout = *layouts.get(narrow::<usize>(layout)?).ok_or_else(malformed)?;
        let name = text(&mut env, &name)?;
        let state = handles::with(session, |session: &mut Session| session.declare(&name, layout))?;
        narrow(state as i64)
    }

    fn exchange(env, session: Handle, address: jlong, capacity: jint, len: jint) -> jint {
        let capacity = narrow(capacity)?;
        // SAFETY: `Store.java` passes the address and capacity of a direct buffer, which it keeps
        // reachable and leaves alone until this call returns.
        let buffer = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, capacity) };
        handles::with(session, |session: &mut Session| {
            let requests = buffer.get(..narrow(len)?).ok_or_else(malformed)?;
            let Some(answer) = session.exchange(requests)? else { return Ok(NO_ANSWER) };
            if let Some(room) = buffer.get_mut(..answer.len()) {
                room.copy_from_slice(answer);
            }
            array_len(answer)
        })
    }

    fn exchangeArray(env, session: Handle, requests: JByteArray<'j>, len: jint) -> jint {
        let requests = env.convert_byte_array(requests)?;
        let requests = requests.get(..narrow(len)?).ok_or_else(malformed)?;
        handles::with(session, |session: &mut Session| {
            session.exchange(requests)?.map_or(Ok(NO_ANSWER), array_len)
        })
    }

    fn takeAnswer(env, session: Handle) -> JByteArray<'j> {
        array(&env, &handles::with(session, |session: &mut Session| Ok(session.take_answer()))?)
    }

    fn checkpoint(env, session: Handle) -> Handle {
        handles::insert(handles::with(session, Session::checkpoint)?)
    }

    fn awaitFiles(env, cut: Handle) -> JString<'j> {
        let files = handles::shared::<Cut>(cut)?.files()?;
        let names: Vec<_> = files.iter().filter_map(|file| file.path.file_name()).collect();
        Ok(env.new_string(names.join(" ".as_ref()).to_string_lossy())?)
    }

    fn view(env, session: Handle) -> Handle {
        handles::insert(handles::with(session, Session::view)?)
    }

    fn page(
        env,
        view: Handle,
        state: jint,
        prefix: JByteArray<'j>,
        from: JByteArray<'j>
    ) -> JByteArray<'j> {
        let (prefix, from) = (env.convert_byte_array(prefix)?, env.convert_byte_array(from)?);
        array(&env, &handles::shared::<View>(view)?.page(narrow(state)?, &prefix, &from)?)
    }

    fn monitor(env, session: Handle) -> Handle {
        handles::insert(handles::with(session, |session: &mut Session| Ok(session.monitor()))?)
    }

    fn metricNames(env) -> JString<'j> {
        Ok(env.new_string(metrics::of(&Stats::default()).map(|(name, _)| name).join(" "))?)
    }

    fn metrics(env, monitor: Handle) -> JDoubleArray<'j> {
        let stats = handles::shared::<Monitor>(monitor)?.stats();
        let values = metrics::of(&stats).map(|(_, value)| value);
        let array = env.new_double_array(values.len() as jint)?;
        env.set_double_array_region(&array, 0, &values)?;
        Ok(array)
    }

    fn release(env, handle: Handle) -> () {
        handles::release(handle);
        Ok(())
    }

    fn openHandles(env) -> jint {
        narrow(handles::count() as i64)
    }

    fn panic(env, message: JString<'j>) -> () {
        panic!("{}", text(&mut env, &message)?)
    }
}

#[cold]
fn throw(env: &mut JNIEnv<'_>, fault: &Fault) {
    // One that the JVM has raised itself, such as for want of memory, says more. If throwing fails,
    // that too leaves an exception.
    if !env.exception_check().unwrap_or(false) {
        env.throw_new(EXCEPTION, fault.to_string()).ok();
    }
}

#[inline(always)]
fn narrow<T: TryFrom<i64>>(number: impl Into<i64>) -> Result<T> {
    let number = number.into();
    T::try_from(number).map_err(|_| Fault::new(format_args!("Limit: {number} is out of range")))
}

fn text(env: &mut JNIEnv<'_>, string: &JString<'_>) -> Result<String> {
    Ok(env.get_string(string)?.into())
}

fn array<'j>(env: &JNIEnv<'j>, bytes: &[u8]) -> Result<JByteArray<'j>> {
    array_len(bytes)?;
    Ok(env.byte_array_from_slice(bytes)?)
}
