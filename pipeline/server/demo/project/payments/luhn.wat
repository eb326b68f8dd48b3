;; luhn_valid(string) bool: whether a card number's check digit is right.
;; Build it with: wat2wasm luhn.wat
(module
  (memory (export "memory") 1)

  ;; The manifest lies at address 0, and a zero byte ends it.
  (data (i32.const 0)
    "{\"abi\":1,\"functions\":[{\"name\":\"luhn_valid\",\"args\":[\"string\"],\"returns\":\"bool\"}]}")

  ;; Its address is the high half of the result, and its length the low half.
  (func (export "sluice_describe") (result i64)
    (local $length i32)
    (loop $next
      (local.set $length (i32.add (local.get $length) (i32.const 1)))
      (br_if $next (i32.load8_u (local.get $length))))
    (i64.extend_i32_u (local.get $length)))

  ;; The window is everything after the first 64 KiB page.
  (func (export "sluice_window") (param $size i32) (result i32)
    (local $missing i32)
    (local.set $missing
      (i32.sub (i32.add (i32.shr_u (local.get $size) (i32.const 16)) (i32.const 2)) (memory.size)))
    (if (i32.gt_s (local.get $missing) (i32.const 0))
      (then
        (if (i32.eq (memory.grow (local.get $missing)) (i32.const -1))
          (then (return (i32.const 0))))))
    (i32.const 65536))

  ;; From the right, every second digit is doubled, and the sum of all must end in 0.
  (func $luhn_valid (param $start i32) (param $at i32) (result i32)
    (local $digit i32) (local $doubled i32) (local $sum i32)
    (if (i32.eq (local.get $start) (local.get $at))
      (then (return (i32.const 0))))
    (loop $next
      (local.set $at (i32.sub (local.get $at) (i32.const 1)))
      (local.set $digit (i32.sub (i32.load8_u (local.get $at)) (i32.const 48)))
      (if (i32.gt_u (local.get $digit) (i32.const 9))
        (then (return (i32.const 0))))
      (local.set $digit (i32.shl (local.get $digit) (local.get $doubled)))
      (if (i32.gt_u (local.get $digit) (i32.const 9))
        (then (local.set $digit (i32.sub (local.get $digit) (i32.const 9)))))
      (local.set $sum (i32.add (local.get $sum) (local.get $digit)))
      (local.set $doubled (i32.eqz (local.get $doubled)))
      (br_if $next (i32.gt_u (local.get $at) (local.get $start))))
    (i32.eqz (i32.rem_u (local.get $sum) (i32.const 10))))

  ;; There is one function, so $function is 0. No row is null, because the
  ;; manifest does not ask for nulls.
  (func (export "sluice_call")
    (param $function i32) (param $rows i32) (param $args i32) (param $result i32) (result i32)
    (local $offsets i32) (local $text i32) (local $bits i32) (local $row i32) (local $byte i32)
    (local.set $offsets (i32.load offset=4 (local.get $args)))
    (local.set $text (i32.load offset=8 (local.get $args)))
    (local.set $bits (i32.load offset=8 (local.get $result)))
    (block $done
      (loop $next
        (br_if $done (i32.eq (local.get $row) (local.get $rows)))
        (if (call $luhn_valid
              (i32.add (local.get $text) (i32.load (local.get $offsets)))
              (i32.add (local.get $text) (i32.load offset=4 (local.get $offsets))))
          (then
            ;; Set bit row % 8 of byte row / 8. The bits arrive clear.
            (local.set $byte (i32.add (local.get $bits) (i32.shr_u (local.get $row) (i32.const 3))))
            (i32.store8 (local.get $byte)
              (i32.or (i32.load8_u (local.get $byte))
                      (i32.shl (i32.const 1) (i32.and (local.get $row) (i32.const 7)))))))
        (local.set $offsets (i32.add (local.get $offsets) (i32.const 4)))
        (local.set $row (i32.add (local.get $row) (i32.const 1)))
        (br $next)))
    (i32.const 0)))
