#include "textflag.h"

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET

// PREFETCHW (AX), which the assembler doesn't know.
#define PREFETCHW_AX BYTE $0x0f; BYTE $0x0d; BYTE $0x08

// func PrefetchToWrite(lines unsafe.Pointer, count int)
TEXT ·PrefetchToWrite(SB), NOSPLIT, $0-16
	MOVQ lines+0(FP), AX
	MOVQ count+8(FP), CX
	JMP  test

next:
	PREFETCHW_AX
	ADDQ $64, AX

test:
	DECQ CX
	JGE  next
	RET
