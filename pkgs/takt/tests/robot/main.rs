//! What `takt robot` reads: lists of poses, angles, and a guest's messages.
//! tests/controller has it together with the controller.

use std::time::Duration;

use proptest::prelude::*;
use takt::robot::protocol::Status;
use takt::robot::{angles, poses};

const POSES: [[i32; 6]; 2] = [[0, -12_500, 90_000, -90_000, 1, 45_000], [7000; 6]];

fn read(bytes: &[u8]) -> anyhow::Result<Vec<poses::Pose>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    poses::read(file.path())
}

#[test]
fn a_list_reads_alike_however_it_was_saved() {
    let plain = "0,-12.5,90,-90,0.001,45\n7,7,7,7,7,7\n";
    let utf16 = format!("\u{feff}{}", plain.replace(',', "\t"));
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        plain,
        "\u{feff}0, -12.5, +90, -90, 0.001, 45,,\r\n,,,,,,,\r\n7,7,7,7,7,7\r\n\x1a",
        "# Pick, 2 of 3\r  0  −12.5°  90 -90  .001 45 # up, a bit\r#1 1 1 1 1 1\r7 7 7 7 7 7",
        "sep=;\nCell 3;;;\nJ1;J2;J3;J4;J5;J6\n0;-12,5;90;-90;0,001;45\n7;7;7;7;7;7",
        "sep=,\n\"0\",\"-12,5\",\"90\",\"-90\",\"1E-3\",\"45\"\n7,7,7,7,7,7",
        "Step,Name,Joint 6 (°),a5,axis_4,j3 [deg],j2,j1\n\
         1,\"a, b; # c\",45,0.001,-90,90,-12.5,0\n# 2,x,1,1,1,1,1,1\n3,,7,7,7,7,7,7",
    ];
    for bytes in texts.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let text = String::from_utf8_lossy(bytes);
        let found = read(bytes).unwrap_or_else(|error| panic!("{error:#}: {text}"));
        let found: Vec<_> = found.iter().map(|pose| pose.angles).collect();
        assert_eq!(found, POSES, "{text}");
    }
}

#[test]
fn outside_utf8_a_degree_sign_is_read_and_an_unknown_sign_is_refused() {
    let poses = read(b"j1 (\xb0);j2;j3;j4;j5;j6;note\n7\xb0;7;7;7;7;7;zur\xfcck").unwrap();
    assert_eq!(poses[0].angles, POSES[1]);
    let refusal = format!("{:#}", read(b"\x967;7;7;7;7;7").unwrap_err());
    assert!(refusal.contains("CSV UTF-8"), "{refusal}");
}

#[test]
fn a_pose_has_its_line_speed_and_wait() {
    let text = "j1;j2;j3;j4;j5;j6;Speed (deg/s);Wait [s]\n\n1;1;1;1;1;1;30;0,25\n2;2;2;2;2;2";
    let found = poses::parse(text).unwrap().into_iter();
    let found: Vec<_> = found.map(|it| (it.line, it.speed_deg_s, it.wait)).collect();
    let quarter = Duration::from_millis(250);
    assert_eq!(found, [(3, Some(30), quarter), (4, None, Duration::ZERO)]);
}

#[test]
fn what_could_send_the_arm_elsewhere_is_refused_with_its_line() {
    let header = "j1,j2,j3,j4,j5,j6";
    for (text, cause) in [
        ("0,0,0,0,0,0\nnan,0,0,0,0,0", "line 2"),
        ("inf 0 0 0 0 0", "no angle"),
        ("1O,0,0,0,0,0\n0,0,0,0,0,0", "\"1O\" is no angle"),
        ("90.001,0,0,0,0,0", "beyond a servo's range"),
        ("1,0,0,0,0,0,0", "not 7"),
        ("10,5 20,5 30,5", "not 4"),
        ("\t1\t2\t3\t4\t5", "\"\" is no angle"),
        ("#REF!,0,0,0,0,0\n0,0,0,0,0,0", "a pose or a comment"),
        ("name,HEADER\n#1,0,0,0,0,0,0", "a pose or a comment"),
        ("HEADER\n0,0,,0,0,0", "line 2: joint 3"),
        ("HEADER\n0,5,0,0,0,0,1", "without a title"),
        ("HEADER\n0,0,0,0,0,0\nend", "line 3"),
        ("HEADER,wait_ms\n0,0,0,0,0,0,5", "\"wait_ms\" is unknown"),
        ("HEADER,wait_s\n0,0,0,0,0,0,-1", "no time to wait"),
        ("HEADER,speed_deg_s\n0,0,0,0,0,0,0", "no speed"),
        ("j1,j2,j3,j4,j5,j5\n0,0,0,0,0,0", "each of j1 to j6"),
        (
            "j1 (rad),j2 (rad),j3 (rad),j4 (rad),j5 (rad),j6 (rad)\n1,1,1,1,1,1",
            "line 1",
        ),
        (
            "name,HEADER\na,1,2,3,4,5,6\nTotal,1,2,3,4,5,6",
            "line 3: \"Total\" names",
        ),
        (
            "HEADER,note\n1,1,1,1,1,1,Summe:\n2,2,2,2,2,2",
            "line 2: \"Summe:\" names",
        ),
        (
            "1 2 0 0 0 0\n3 -4.5 0 0 0 7\n4 -2.5 0 0 0 7",
            "line 3: it is the sum",
        ),
        (
            &format!("HEADER{}note", ",".repeat(100)),
            "more than 100 columns",
        ),
        ("HEADER\n", "no pose"),
        ("PK\x03\x04", "save it as CSV"),
        (&" ".repeat((4 << 20) + 1), "larger than 4 MiB"),
    ] {
        let error = read(text.replace("HEADER", header).as_bytes()).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{cause}: {error:#}");
    }
}

#[test]
fn a_last_pose_may_happen_to_be_the_sum() {
    for text in [
        "10 0 0 0 0 0\n0 20 0 0 0 0\n10 20 0 0 0 0",
        "10 20 0 0 0 0\n-10 -20 0 0 0 0\n0 0 0 0 0 0",
        "1 2 0 0 0 0\n3 4 0 0 0 0\n4 6 0 0 0 0\n4 6 0 0 0 0",
        "name,j1,j2,j3,j4,j5,j6\ntotal reach,1,2,3,4,5,6",
    ] {
        assert!(poses::parse(text).is_ok(), "{text}");
    }
}

#[test]
fn a_move_names_all_joints_or_some() {
    let targets =
        |line: &str| angles::targets(&line.split(' ').map(String::from).collect::<Vec<_>>());
    let some = [None, Some(30_000), None, None, None, Some(-1500)];
    assert_eq!(targets("6=-1.5 2=30").unwrap(), some);
    for line in ["30", "0=1", "7=1", "1=1 1=2", "1=nan", "1=1 2", "1=91"] {
        assert!(targets(line).is_err(), "{line}");
    }
}

proptest! {
    #[test]
    fn no_status_of_a_guest_panics_or_reaches_the_terminal(
        codes in [0u32..6, 0u32..6, 0u32..6],
        rest in prop::collection::vec(any::<u8>(), 138..142),
    ) {
        let head = [u32::from_le_bytes(*b"TKRS"), 1, 0, 0, 0].into_iter().chain(codes);
        let bytes: Vec<u8> = head.flat_map(u32::to_le_bytes).chain(rest).collect();
        let is_valid = bytes.len() == 172 && codes[0] < 5 && codes[1] < 4 && codes[2] < 5;
        let status = Status::from_bytes(&bytes);
        prop_assert_eq!(status.is_ok(), is_valid);
        prop_assert!(!status.is_ok_and(|it| it.driver.contains(char::is_control)));
    }
}
