package sizes

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	maxPayload     = 256 << 20
	maxTotalWeight = 100_000
	rangeSteps     = 512 // sizes that stand for a log-uniform range
)

// A Mix is a distribution of payload sizes. The zero Mix holds none.
type Mix struct {
	name  string
	sizes []int // ascending, each repeated by its weight
}

// ParseMix reads one size ("32KiB"), sizes with weights ("1KiB:9+1MiB:1"), or
// a log-uniform range ("128B..2MiB").
func ParseMix(text string) (Mix, error) {
	if low, high, ok := strings.Cut(text, ".."); ok {
		return parseRange(low, high)
	}
	if strings.ContainsAny(text, "+:") {
		return parseWeighted(text)
	}
	size, err := Parse(text, maxPayload)
	if err != nil {
		return Mix{}, err
	}
	return Mix{name: Format(size), sizes: []int{size}}, nil
}

func parseRange(lowText, highText string) (Mix, error) {
	low, err := Parse(lowText, maxPayload)
	if err != nil {
		return Mix{}, err
	}
	high, err := Parse(highText, maxPayload)
	if err != nil {
		return Mix{}, err
	}
	mix := Mix{name: Format(low) + ".." + Format(high)}
	if low < 1 || low >= high {
		return Mix{}, fmt.Errorf("the range %s must rise, from at least 1B", mix)
	}
	// Even steps, where random draws would make the mean depend on the seed.
	for step := range rangeSteps {
		size := float64(low) * math.Pow(float64(high)/float64(low), (float64(step)+0.5)/rangeSteps)
		mix.sizes = append(mix.sizes, int(math.Round(size)))
	}
	return mix, nil
}

func parseWeighted(text string) (Mix, error) {
	var mix Mix
	var names []string
	for part := range strings.SplitSeq(text, "+") {
		sizeText, weightText, weighted := strings.Cut(part, ":")
		size, err := Parse(sizeText, maxPayload)
		if err != nil {
			return Mix{}, err
		}
		weight := 1
		if weighted {
			if weight, err = strconv.Atoi(weightText); err != nil || weight < 1 {
				return Mix{}, fmt.Errorf("the weight %q is not a positive whole number", weightText)
			}
		}
		if weight > maxTotalWeight-len(mix.sizes) {
			return Mix{}, fmt.Errorf("the weights add up to more than %d", maxTotalWeight)
		}
		mix.sizes = append(mix.sizes, slices.Repeat([]int{size}, weight)...)
		names = append(names, fmt.Sprintf("%s:%d", Format(size), weight))
	}
	if len(names) < 2 {
		return Mix{}, fmt.Errorf("%q has a weight but only one size: join a mix with +, as in 1KiB:9+1MiB:1", text)
	}
	slices.Sort(mix.sizes)
	mix.name = strings.Join(names, "+")
	return mix, nil
}

// Sizes returns a new ascending list in which each size has its share.
func (m Mix) Sizes() []int { return slices.Clone(m.sizes) }

// Max returns the largest size.
func (m Mix) Max() int {
	if len(m.sizes) == 0 {
		return 0
	}
	return m.sizes[len(m.sizes)-1]
}

// String returns the form that ParseMix reads.
func (m Mix) String() string { return m.name }

// MarshalText implements encoding.TextMarshaler.
func (m Mix) MarshalText() ([]byte, error) { return []byte(m.name), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mix) UnmarshalText(text []byte) (err error) {
	*m, err = ParseMix(string(text))
	return err
}
