// Package functions has one small function for each thing that the interpreter's core must get right.
package functions

var (
	kept   []byte
	text   string
	total  int
	queue  = make(chan []byte, 1)
	shared = &box{}
)

type box struct{ data, other []byte }

func (b *box) put(data []byte) { b.data = data }

type putter interface{ put([]byte) }

type counter struct{}

func (counter) put(data []byte) { total += len(data) }

func use(b []byte) { total += int(b[0]) }

// Values

func CleanCopy(b []byte)       { kept = append([]byte(nil), b...) }
func CleanString(b []byte)     { text = string(b) }
func CleanNoCapacity(b []byte) { kept = b[:0:0] }
func FaultStore(b []byte)      { kept = b }
func FaultSlice(b []byte)      { kept = b[1:] }
func FaultAppend(b []byte)     { kept = append(b, 1) }
func FaultSend(b []byte)       { queue <- b }

// Memory

func CleanOtherField(b []byte) {
	local := &box{data: b}
	kept = local.other
}

func CleanOverwritten(b []byte) {
	local := &box{data: b}
	local.data = nil
	shared = local
}

func FaultFilledAfterSharing(b []byte) {
	local := &box{}
	shared = local
	local.data = b
}

func FaultInMap(b []byte) {
	table := map[int][]byte{1: b}
	table[2] = nil
	kept = table[total]
}

// Branches and loops

func CleanDeadBranch(b []byte) { keepIf(b, false) }
func FaultLiveBranch(b []byte) { keepIf(b, total > 0) }

func keepIf(b []byte, keep bool) {
	if keep {
		kept = b
	}
}

func FaultOnTheThirdTurn(b []byte) {
	var first, second []byte
	for range total {
		kept, second, first = second, first, b
	}
}

// Calls

func CleanOneOfTwoCalls(b []byte) {
	use(same(b))
	kept = same(nil)
}

func same(b []byte) []byte { return b }

func CleanInterface(b []byte) { putIn(counter{}, b) }
func FaultInterface(b []byte) { putIn(shared, b) }

func putIn(p putter, b []byte) { p.put(b) }

func FaultClosure(b []byte) {
	get := func() []byte { return b }
	kept = get()
}

func FaultDeferred(b []byte) {
	var last []byte
	defer func() { kept = last }()
	last = b
}

func FaultRecovered(b []byte) {
	defer func() { kept, _ = recover().([]byte) }()
	panic(b)
}

func FaultRecursion(b []byte) { kept = tail(b, total) }

func tail(b []byte, n int) []byte {
	if n == 0 {
		return b
	}
	return tail(b[1:], n-1)
}

// Hook is set by code outside the program.
var Hook func([]byte)

func DoubtUnknownFunction(b []byte) { Hook(b) }

// Goroutines

func FaultNotWaitedFor(b []byte) { go use(b) }

func CleanWaitedFor(b []byte) {
	done := make(chan struct{})
	go func() {
		use(b)
		close(done)
	}()
	<-done
}

func DoubtSignalsTooEarly(b []byte) {
	done := make(chan struct{})
	go func() {
		close(done)
		use(b)
	}()
	<-done
}

func FaultGivenToARunningGoroutine(b []byte) {
	work := make(chan []byte, 1)
	go func() { kept = <-work }()
	work <- b
}
