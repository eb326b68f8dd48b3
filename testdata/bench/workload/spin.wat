;; The source of spin.wasm: wat2wasm spin.wat
;; Its function spin never returns. Its function burn uses nearly all the fuel that its rows
;; earn and then answers false.
(module
  (memory (export "memory") 32)
  (data (i32.const 0) "{\"abi\":1,\"functions\":[{\"name\":\"burn\",\"args\":[\"int64\"],\"returns\":\"bool\"},{\"name\":\"spin\",\"args\":[\"int64\"],\"returns\":\"bool\"}]}     ")
  (func (export "sluice_describe") (result i64) i64.const 126)
  (func (export "sluice_window") (param i32) (result i32) i32.const 1024)
  (func (export "sluice_call") (param $function i32) (param $rows i32) (param i32 i32) (result i32)
    (local $left i64)
    (loop $forever (br_if $forever (local.get $function)))
    (local.set $left (i64.mul (i64.extend_i32_u (local.get $rows)) (i64.const 190000)))
    (loop $next
      (br_if $next (i64.gt_s (local.tee $left (i64.sub (local.get $left) (i64.const 1))) (i64.const 0))))
    i32.const 0))
