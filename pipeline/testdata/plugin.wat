;; The source of plugin.wasm: wat2wasm plugin.wat
;; Its function quiet leaves its results as they are, and trap always traps.
;; positive says whether a number is above zero, and traps on one below.
(module
  (memory (export "memory") 8)
  (data (i32.const 0) "{\"abi\":1,\"functions\":[{\"name\":\"quiet\",\"args\":[\"int64\"],\"returns\":\"bool\"},{\"name\":\"trap\",\"args\":[\"int64\"],\"returns\":\"bool\"},"
    "{\"name\":\"positive\",\"args\":[\"int64\"],\"returns\":\"bool\"}]}")
  (func (export "sluice_describe") (result i64) i64.const 178)
  (func (export "sluice_window") (param i32) (result i32) i32.const 1024)
  (func (export "sluice_call") (param $function i32) (param $rows i32) (param $args i32) (param $result i32) (result i32)
    (local $value i64) (local $byte i32)
    (if (i32.eq (local.get $function) (i32.const 1)) (then unreachable))
    (block $done (loop $next
      (br_if $done (i32.or (i32.eqz (local.get $function)) (i32.eqz (local.get $rows))))
      (local.set $rows (i32.sub (local.get $rows) (i32.const 1)))
      (local.set $value (i64.load (i32.add (i32.load offset=8 (local.get $args)) (i32.shl (local.get $rows) (i32.const 3)))))
      (if (i64.lt_s (local.get $value) (i64.const 0)) (then unreachable))
      (local.set $byte (i32.add (i32.load offset=8 (local.get $result)) (i32.shr_u (local.get $rows) (i32.const 3))))
      (i32.store8 (local.get $byte) (i32.or (i32.load8_u (local.get $byte))
        (i32.shl (i64.ne (local.get $value) (i64.const 0)) (i32.and (local.get $rows) (i32.const 7)))))
      (br $next)))
    i32.const 0))
