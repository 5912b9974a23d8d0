//! The system's own programs do real work, with Heddle in the system loader's place.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::thread;

use heddle_tests::{Run, Scratch, Way, needs};

use crate::linking::Compare;

fn mounted<'a>(dir: &'a Scratch, program: &str) -> Run<'a> {
    let run = dir.command(format!("/usr/bin/{program}"));
    run.only(&[Way::Mounted]).timeout(120)
}

/// Runs shell commands in a fresh folder. The first one to fail ends the run.
fn shell<'a>(dir: &'a Scratch, commands: &str) -> Run<'a> {
    let commands = format!("rm -rf work; mkdir work; cd work\n{commands}");
    mounted(dir, "sh").args(["-ec", &commands])
}

#[track_caller]
fn assert_ends_with(run: &Run, ending: &str) {
    let stock = run.passes_like_stock();
    assert!(stock.stdout.ends_with(ending), "{stock}");
}

#[test]
fn shells() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let commands = "trap 'echo signal' USR1; kill -USR1 $$; (exit 3) & wait $!; echo $? \
                    $(echo ~root | tr a-z A-Z); exit 5";
    for name in ["sh", "bash"] {
        let stock = mounted(&dir, name).args(["-c", commands]).same_as_stock();
        assert_eq!((stock.status, &*stock.stdout), (5, "signal\n3 /ROOT\n"));
    }
}

#[test]
fn coreutils() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let commands = "seq 300000 > numbers; sort --parallel=4 -S 64M -r numbers | sha256sum
        cp numbers copy; touch -d @0 numbers copy; ls -l --time-style=long-iso; id
        factor 18446744073709551617; LC_ALL=C.UTF-8 wc -m < copy; date -u -d @86400 +%F";
    assert_ends_with(&shell(&dir, commands), "1970-01-02\n");
}

#[test]
fn git() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let commands = "export GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000'
        git init -q -b main first; cd first
        git config user.name test; git config user.email test@example.invalid
        for n in 1 2 3 4 5; do seq ${n}000 > file$n; git add .; git commit -qm $n; done
        git repack -qad --threads=4; git clone -q --no-local . ../second; cd ../second
        git fsck; git log --format=%H; git grep --threads=4 -P '^49{3}$'";
    assert_ends_with(&shell(&dir, commands), "file5:4999\n");
}

#[test]
fn curl() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let file = format!("file://{}", dir.write("page", "from a file\n").display());
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}/", server.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            let request = BufReader::new(&stream).lines().map_while(Result::ok);
            request.take_while(|line| !line.is_empty()).for_each(drop);
            let _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nfrom a server\n");
        }
    });
    mounted(&dir, "curl")
        .args(["-q", "-sS", "--noproxy", "*", &file, &url])
        .both_print("from a file|from a server");
}

#[test]
fn perl() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let program = r#"use threads; use POSIX 'floor'; use List::Util 'sum';
        my @threads = map { threads->create(sub { require Digest::SHA;
            length(Digest::SHA::sha256_hex($_[0])) + floor($_[0] / 2) }, $_) } 1..4;
        print sum(map { $_->join } @threads), "\n";"#;
    mounted(&dir, "perl").args(["-e", program]).both_print("260");
}

#[test]
fn python() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let program = "
import concurrent.futures, ctypes, math, multiprocessing, socket, sqlite3, ssl, subprocess

subprocess.run('openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout key -out cert'.split(),
               check=True, capture_output=True)
server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
server.load_cert_chain('cert', 'key')
client = ssl.create_default_context(cafile='cert')

def query(n):
    return sqlite3.connect(':memory:').execute('select ? * 7', (n,)).fetchone()[0]

near, far = socket.socketpair()
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    sent = pool.submit(lambda: (s := server.wrap_socket(far, server_side=True), s.send(b'secret')))
    print(client.wrap_socket(near, server_hostname='test').recv(6).decode())
    print(sum(pool.map(query, range(10))))
for method in 'fork', 'spawn':
    with multiprocessing.get_context(method).Pool(2) as pool:
        print(sum(pool.map(math.factorial, range(6))))
print(ctypes.CDLL('libc.so.6').abs(-4))";
    mounted(&dir, "python3").args(["-c", program]).both_print("secret|315|154|154|4");
}

#[test]
fn node() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let program = "const { Worker } = require('worker_threads');
        const work = `const zlib = require('zlib');
            zlib.gzip('woven', (_, packed) =>
                require('worker_threads').parentPort.postMessage(zlib.gunzipSync(packed) + ''))`;
        for (const _ of [1, 2]) new Worker(work, { eval: true }).on('message', console.log);";
    mounted(&dir, "node").args(["-e", program]).both_print("woven|woven");
}

#[test]
fn java() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let program = r#"public class Main {
        static int descend(int depth) { return descend(depth + 1) + 1; }
        public static void main(String[] arguments) throws Exception {
            Thread small = new Thread(null, () -> {
                try { descend(0); } catch (StackOverflowError e) { System.out.println("overflow"); }
            }, "small", 256 * 1024);
            small.start();
            small.join();
            System.out.println(java.util.stream.IntStream.range(0, 10000).parallel().sum());
            var checksum = new java.util.zip.CRC32();
            checksum.update("123456789".getBytes());
            System.out.println(Long.toHexString(checksum.getValue()));
        }
    }"#;
    dir.write("Main.java", program);
    mounted(&dir, "java")
        .steps("-XX:-UsePerfData Main.java")
        .both_print("overflow|49995000|cbf43926");
}

fn compiles_and_runs(compiler: &str) {
    let dir = Scratch::new("programs");
    dir.copy(dir.source("throws.cc"), "throws.cc");
    let commands = format!("{compiler} -pthread ../throws.cc -o throws; ./throws");
    shell(&dir, &commands).both_print("caught 0|caught 1|caught 2");
}

#[test]
fn gcc() {
    needs!(SystemLibc);
    compiles_and_runs("g++ -flto");
}

#[test]
fn clang() {
    needs!(SystemLibc);
    compiles_and_runs("clang++");
}

#[test]
fn gdb() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    dir.library("liblate.so", "debugged.c -DLIBRARY -g -O0");
    let _ = dir.program("debugged", "debugged.c -g -O0");
    let show = r#"printf "=%d %d\n", late_variable, early_variable"#;
    let live = [
        "set breakpoint pending on",
        "break stop_here",
        "run",
        show,
        "gcore core",
        "thread 1",
        r#"printf "=%d\n", early_variable"#,
        "python print('=%d' % len(gdb.selected_inferior().threads()))",
        "kill",
        "core-file core",
        show,
    ];
    let run = mounted(&dir, "gdb").steps("-nx -batch ./debugged");
    let run = live.iter().fold(run, |run, command| run.args(["-ex", command]));
    let view =
        run.same_view(|outcome| outcome.stdout.lines().filter(|l| l.starts_with('=')).collect());
    assert_eq!(view, "=42 7=8=2=42 7");
}

#[test]
fn ffmpeg() {
    needs!(SystemLibc);
    let dir = Scratch::new("programs");
    let commands = "ffmpeg -v error -f lavfi -i testsrc=duration=1:size=160x120 \
            -f lavfi -i sine=duration=1 -c:v libx264 -threads 4 -c:a flac -bitexact clip.mkv
        ffmpeg -v error -i clip.mkv -f md5 -
        ffprobe -v error -count_frames -select_streams v -show_entries stream=nb_read_frames \
            -of csv clip.mkv";
    assert_ends_with(&shell(&dir, commands), "stream,25\n");
}
