#include "textflag.h"

// Stores to ordinary memory stay in order on amd64, so the record needs no
// barrier to follow the queue's entries. Stores to write-combining memory keep
// no order at all.

// func Ring(record *uint32, value uint32, register uintptr, word uint64)
TEXT ·Ring(SB), NOSPLIT, $0-32
	MOVQ record+0(FP), AX
	MOVL value+8(FP), BX
	MOVQ register+16(FP), DI
	MOVQ word+24(FP), CX
	MOVL BX, (AX)
	SFENCE // the entries and the record, before the register
	MOVQ CX, (DI)
	SFENCE // the register, before the next doorbell from any CPU
	RET

// func RingCopy(record *uint32, value uint32, register uintptr, src unsafe.Pointer, size uintptr)
TEXT ·RingCopy(SB), NOSPLIT, $0-40
	MOVQ record+0(FP), AX
	MOVL value+8(FP), BX
	MOVQ register+16(FP), DI
	MOVQ src+24(FP), SI
	MOVQ size+32(FP), CX
	MOVL BX, (AX)
	SFENCE // the entries and the record, before the register

	// src was just written 8 bytes at a time. A wider load would have to wait
	// for those stores to reach the cache.
block:
	MOVQ 0(SI), AX
	MOVQ 8(SI), BX
	MOVQ 16(SI), DX
	MOVQ 24(SI), R8
	MOVQ 32(SI), R9
	MOVQ 40(SI), R10
	MOVQ 48(SI), R11
	MOVQ 56(SI), R12
	MOVQ AX, 0(DI)
	MOVQ BX, 8(DI)
	MOVQ DX, 16(DI)
	MOVQ R8, 24(DI)
	MOVQ R9, 32(DI)
	MOVQ R10, 40(DI)
	MOVQ R11, 48(DI)
	MOVQ R12, 56(DI)
	ADDQ $64, SI
	ADDQ $64, DI
	SUBQ $64, CX
	JA   block
	SFENCE // the register, before the next doorbell from any CPU
	RET
